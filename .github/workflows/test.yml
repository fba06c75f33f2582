name: Test and build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  debian:
    name: Every check, with Wine and QEMU
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: apt-get update && apt-get install -y python3-venv python3-dev
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: windows-fixtures
          path: target/tests/fixtures/*-windows-gnu

  native:
    name: ${{ matrix.platform.target }}, Python ${{ matrix.python }}
    needs: debian # Windows runs the DLLs that it has built, with mingw, clang and Free Pascal.
    runs-on: ${{ matrix.platform.os }}
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15", "3.15t"]
        platform:
          - { os: windows-latest, target: x86_64-pc-windows-msvc, arch: x64, fixtures: x86_64-pc-windows-gnu }
          - { os: windows-latest, target: i686-pc-windows-msvc, arch: x86, fixtures: i686-pc-windows-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin, arch: arm64, fixtures: darwin }
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, arch: x64, fixtures: linux }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, arch: arm64, fixtures: linux }
    env:
      TARGET: ${{ matrix.platform.target }}
      CALLBRIDGE_FIXTURES: ${{ github.workspace }}/target/fixtures/${{ matrix.platform.fixtures }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          architecture: ${{ matrix.platform.arch }}
      - run: rustup update stable && rustup target add "$TARGET"
      - if: runner.os == 'Windows'
        uses: actions/download-artifact@v4
        with:
          name: windows-fixtures
          path: target/fixtures
      - if: runner.os != 'Windows'
        run: tests/fixtures/build "$TARGET" "$CALLBRIDGE_FIXTURES"
      - run: pip install . "$(grep pytest tests/requirements/python.txt)"
      - run: python -m pytest tests/cases
      - run: CALLBRIDGE_BACKEND=libffi python -m pytest tests/cases
      - if: runner.os == 'Windows'
        run: python -m pytest tests/python/windows
      # On x86-64 Linux the Rust tests ask Debian's compilers and packages, so the first job runs them.
      - if: matrix.python == '3.11' && matrix.platform.target != 'x86_64-unknown-linux-gnu'
        run: |
          CALLBRIDGE_HELPERS=$(python -c 'import callbridge; print(callbridge.__path__[0], end="")')
          export CALLBRIDGE_HELPERS
          cargo test --locked --profile quick --target "$TARGET" \
            -p callbridge-describe -p callbridge-native -p callbridge-helper -p callbridge-core

  packages:
    name: Build ${{ matrix.parts }}
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    strategy:
      fail-fast: false
      matrix:
        parts:
          - sdist git crates rock
          - wheel frozen
          - aarch64
          - musl
          - musl-aarch64
          - windows
          - macos
          - macos-x86-64
          - lua
    env:
      PARTS: ${{ matrix.parts }}
      PYTHONS: 3.11 3.12 3.13 3.14 3.14t 3.15 3.15t
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Two parts clone it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: apt-get update && apt-get install -y python3-venv python3-dev
      - run: git config --global --add safe.directory '*'
      - run: xargs tests/run package <<<"$PARTS"
      - uses: actions/upload-artifact@v4
        with:
          name: packages ${{ matrix.parts }}
          path: |
            target/dist
            target/package/*.crate

  wheels:
    name: Run the wheel on ${{ matrix.os }}
    needs: packages
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, parts: windows }
          - { os: macos-latest, parts: macos }
          - { os: macos-15-intel, parts: macos-x86-64 }
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - uses: actions/download-artifact@v4
        with:
          name: packages ${{ matrix.parts }}
      - run: pip install --no-index --find-links dist/*/ callbridge
      - run: callbridge call m "double cos(double)" 0 | grep '^1.0'
      - run: callbridge call m "double cos(double)" 0 --isolated | grep '^1.0'
