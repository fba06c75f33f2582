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

  native:
    name: ${{ matrix.platform.target }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.platform.os }}
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14", "3.14t"]
        platform:
          - { os: windows-latest, target: x86_64-pc-windows-msvc, arch: x64 }
          - { os: windows-latest, target: i686-pc-windows-msvc, arch: x86 }
          - { os: macos-latest, target: aarch64-apple-darwin, arch: arm64 }
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, arch: x64 }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, arch: arm64 }
    env:
      TARGET: ${{ matrix.platform.target }}
      CALLBRIDGE_FIXTURES: ${{ github.workspace }}/target/fixtures
      CALLBRIDGE_HELPERS: ${{ github.workspace }}/python/callbridge
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          architecture: ${{ matrix.platform.arch }}
      - run: rustup target add "$TARGET"
      - run: pip install -r tests/requirements/python.txt
      - run: tests/fixtures/build "$TARGET" "$CALLBRIDGE_FIXTURES"
      - run: . tests/tools.sh && build_helper "$TARGET" helper python/callbridge
      # On x86-64 Linux the Rust tests ask Debian's compilers and packages, so the first job runs them.
      - if: matrix.python == '3.11' && matrix.platform.target != 'x86_64-unknown-linux-gnu'
        run: cargo test --locked --profile quick --target "$TARGET" -p callbridge-describe -p callbridge-native -p callbridge-helper -p callbridge-core
      - run: maturin build --locked --release --target "$TARGET" -i python -o dist
      - run: pip install dist/*.whl
      - run: python -m pytest tests/cases
      - run: CALLBRIDGE_BACKEND=libffi python -m pytest tests/cases
      - if: runner.os == 'Windows'
        run: python -m pytest tests/python/windows
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.platform.target }}-${{ matrix.python }}
          path: dist

  sources:
    name: Source packages
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run maturin sdist -o dist
      - run: cargo package --locked --workspace --exclude callbridge-python
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: |
            dist
            target/package/*.crate
