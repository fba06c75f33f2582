//! No function that can block or call back is taken for short: by hand-made cases, and by objdump over real libraries.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use callbridge_core::short::{is_short_on_aarch64, is_short_on_x86_64};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

fn is_short(file: &object::File<'_>, address: u64) -> bool {
    let sections = file.sections().filter(|section| section.kind() == SectionKind::Text);
    let sections = Vec::from_iter(sections.map(|section| (section.address(), section.data().unwrap())));
    let code = |at: u64| {
        sections.iter().find_map(|(start, bytes)| {
            bytes.get(at.checked_sub(*start)? as usize..).filter(|it| !it.is_empty())
        })
    };
    let prove =
        if file.architecture() == Architecture::Aarch64 { is_short_on_aarch64 } else { is_short_on_x86_64 };
    prove(address, &|at| code(at).unwrap_or_default())
}

fn assert_cases(target: &str, prelude: &str, short: &[&str], others: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let (source, built) = (folder.path().join("cases.s"), folder.path().join("cases.o"));
    let cases = Vec::from_iter(
        short.iter().map(|text| (*text, true)).chain(others.iter().map(|text| (*text, false))),
    );
    let numbered = cases
        .iter()
        .enumerate()
        .map(|(number, (text, _))| format!(".p2align 2\ncase{number}:\n{}\n", text.replace("; ", "\n")));
    std::fs::write(&source, format!("{prelude}\n{}", numbered.collect::<String>())).unwrap();
    assert!(
        Command::new("clang")
            .arg("-c")
            .arg(format!("--target={target}"))
            .arg(&source)
            .arg("-o")
            .arg(&built)
            .status()
            .unwrap()
            .success()
    );
    let bytes = std::fs::read(built).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    for (number, (text, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            is_short(&file, file.symbol_by_name(&format!("case{number}")).unwrap().address()),
            expected,
            "{text}"
        );
    }
}

#[test]
fn hand_made_cases_on_x86_64() {
    let short = [
        "ret",
        "endbr64; lea eax, [rdi + rsi]; rep ret",
        "test edi, edi; js 1f; mov eax, [rip]; 1: ret",
        "push rbp; mov rbp, rsp; sub rsp, 16; mov [rbp - 4], edi; mov eax, [rbp + 16]; leave; ret",
        "mov [rsp + 8], rcx; push rbx; lock xadd [rdi], ebx; pop rbx; ret",
        "push rbp; mov rbp, rsp; call 1f; mov [rbp - 8], rax; call 1f; leave; ret; 1: push rbp; mov rbp, rsp; pop rbp; ret",
        "jmp 2f; 1: ret; 2: jz 1b; jmp 1b",
        "push rbp; mov rbp, rdi; mov [rbp + rsi], eax; pop rbp; ret",
        ".rept 60; jz 1f; nop; 1: ; .endr; ret",
    ];
    let others = [
        "1: jmp 1b",
        "1: cmp dword ptr [rdi], 0; je 1b; ret",
        "1: loop 1b; ret",
        "jz 1f; ret; 1: syscall; ret",
        "int 0x80; ret",
        "sysenter; ret",
        "jmp rax",
        "jmp [rip]",
        "call rdi; ret",
        "call [rdi + 8]; ret",
        "call 1f; ret; 1: jmp rdi",
        "1: jz 2f; call 1b; 2: ret",
        "rep movsb; ret",
        "repne scasb; ret",
        "pause; ret",
        "hlt; ret",
        "umwait eax; ret",
        "xbegin 1f; 1: ret",
        "ud2",
        "int3; ret",
        "push rdi; ret",
        "pop rax; ret",
        "ret 8",
        "retf",
        "mov [rsp], rdi; ret",
        "mov [rsp + 4], edi; ret",
        "movups [rsp - 8], xmm0; ret",
        "xchg [rsp], rdi; ret",
        "pop rax; push rdi; ret",
        "push rdi; pop qword ptr [rsp]; ret",
        "call 1f; ret; 1: mov [rsp], rdi; ret",
        "call 1f; ret; 1: mov [rsp + 8], rdi; ret",
        "mov rax, rsp; mov [rax], rdi; ret",
        "lea rax, [rsp - 8]; mov [rax + 8], rdi; ret",
        "push rsp; pop rax; mov [rax], rdi; ret",
        "mov [rsp + rsi], rdi; ret",
        "push rbp; mov rbp, rsp; mov [rbp + 8], rdi; pop rbp; ret",
        "mov rbp, rsp; push rbp; pop rax; mov [rax], rdi; ret",
        "mov rbp, rsp; push rbp; pop rbp; mov [rbp], rdi; ret",
        "mov rbp, rsp; push rbp; mov rax, [rsp]; pop rbp; mov [rax], rdi; ret",
        "mov rsp, [rdi]; ret",
        "mov rbp, rdi; leave; ret",
        "enter 0, 0; ret",
        "sub rsp, rdi; ret",
        ".rept 300; nop; .endr; ret",
        ".byte 6",
        "nop",
    ];
    assert_cases("x86_64-linux-gnu", ".intel_syntax noprefix", &short, &others);
}

#[test]
fn hand_made_cases_on_aarch64() {
    let short = [
        "ret",
        "bti c; add w0, w0, w1; ret",
        "paciasp; cbz x0, 1f; ldr x0, [x0, #8]; 1: autiasp; ret",
        "cmp w0, #1; b.lt 1f; tbz w0, #2, 1f; dmb ish; 1: b 2f; 2: ret",
        "mrs x0, tpidr_el0; ldadd w1, w2, [x0]; fadd d0, d0, d30; ret",
    ];
    let others = [
        "1: b 1b",
        "1: ldaxr w1, [x0]; stlxr w2, w1, [x0]; cbnz w2, 1b; ret",
        "cbz x0, 1f; svc #0; 1: ret",
        "br x16",
        "blr x0; ret",
        "braa x0, x1",
        "bl 1f; 1: ret",
        "ret x0",
        "mov x30, x0; ret",
        "ldp x29, x30, [x0]; ret",
        "ldr x1, [x30], #8; ret",
        "adr x30, 1f; 1: ret",
        "mrs x30, tpidr_el0; ret",
        "casp x0, x1, x2, x3, [x4]; movz w30, #1; ret",
        "wfe; ret",
        "wfi; ret",
        "yield; ret",
        "brk #0; ret",
        "hvc #0; ret",
        "udf #0; ret",
        ".inst 0x19010440; ret",
        ".rept 300; nop; .endr; ret",
        "nop",
    ];
    assert_cases("aarch64-linux-gnu", ".arch armv8.5-a+lse+pauth", &short, &others);
}

/// What objdump says of each instruction: its mnemonic with its operands, and the address after it.
fn disassembly(program: &str, path: &Path) -> HashMap<u64, (String, u64)> {
    let output = Command::new(program).args(["-d", "--no-show-raw-insn"]).arg(path).output().unwrap();
    assert!(output.status.success());
    let text = String::from_utf8_lossy(&output.stdout);
    let parse = |line: &'_ str| {
        let (address, rest) = line.split_once(':')?;
        Some((
            u64::from_str_radix(address.trim(), 16).ok()?,
            rest.split(['<', '/']).next()?.split("  #").next()?.trim().to_owned(),
        ))
    };
    let lines = Vec::from_iter(text.lines().filter_map(parse));
    lines.windows(2).map(|pair| (pair[0].0, (pair[0].1.clone(), pair[1].0))).collect()
}

/// An instruction that shows why the code at `address` could block or call back.
fn objection(
    listing: &HashMap<u64, (String, u64)>,
    address: u64,
    path: &mut Vec<u64>,
    cleared: &mut Vec<u64>,
) -> Option<String> {
    if cleared.contains(&address) {
        return None;
    }
    let Some((text, next)) = listing.get(&address) else {
        return Some(format!("{address:#x} starts no instruction"));
    };
    let words = Vec::from_iter(
        text.split([' ', '\t', ',']).filter(|word| !["", "bnd", "notrack", "lock"].contains(word)),
    );
    let target = words.last().and_then(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
    let next = match words[..] {
        _ if path.contains(&address) => None,
        ["ret" | "retaa" | "retab"] | ["repz", "ret"] => Some(vec![]),
        ["jmp" | "b", _] => target.map(|target| vec![target]),
        [name, ..]
            if name.starts_with(['j'])
                || name.starts_with("b.")
                || ["call", "bl", "loop", "cbz", "cbnz", "tbz", "tbnz"].contains(&name) =>
        {
            target.map(|target| vec![target, *next])
        }
        [name, ..]
            if ["rep", "ret", "sys", "int", "blr", "wf", "ud", "(bad)"]
                .iter()
                .any(|start| name.starts_with(start))
                && name != "udiv" =>
        {
            None
        }
        ["br" | "svc" | "brk" | "hlt" | "pause", ..] => None,
        _ => Some(vec![*next]),
    };
    let Some(next) = next else { return Some(format!("{address:#x}: {text}")) };
    path.push(address);
    let found = next.into_iter().find_map(|next| objection(listing, next, path, cleared));
    cleared.extend(path.pop());
    found
}

/// `SHORT_ALL=1` asks for every library in the folders.
#[test]
fn objdump_finds_no_loop_system_call_or_indirect_jump_in_a_short_function() {
    let chosen = ["libc.so.6", "libsqlite3.so.0", "libpng16.so.16", "libuv.so.1", "libstdc++.so.6"];
    for (folder, program) in
        [("/usr/lib/x86_64-linux-gnu", "objdump"), ("/usr/aarch64-linux-gnu/lib", "llvm-objdump")]
    {
        let is_wanted = |path: &PathBuf| match std::env::var_os("SHORT_ALL") {
            Some(_) => {
                !path.is_symlink()
                    && path.to_string_lossy().contains(".so")
                    && path.metadata().unwrap().len() < 8 << 20
            }
            None => chosen.iter().any(|name| path.ends_with(name)),
        };
        let (mut libraries, mut exported, mut short) = (0, 0, 0);
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_wanted) {
            let bytes = std::fs::read(&path).unwrap_or_default();
            let Ok(file) = object::File::parse(&*bytes) else { continue };
            let functions = Vec::from_iter(
                file.dynamic_symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_definition()),
            );
            let proved =
                Vec::from_iter(functions.iter().filter(|function| is_short(&file, function.address())));
            let listing = if proved.is_empty() { HashMap::new() } else { disassembly(program, &path) };
            for function in &proved {
                let objection = objection(&listing, function.address(), &mut Vec::new(), &mut Vec::new());
                assert_eq!(objection, None, "{} in {}", function.name().unwrap(), path.display());
            }
            println!("{}: {} of {} are short", path.display(), proved.len(), functions.len());
            (libraries, exported, short) = (libraries + 1, exported + functions.len(), short + proved.len());
        }
        println!("{folder}: {short} of {exported} functions in {libraries} libraries are short");
        assert!(short > exported / 20);
    }
}
