//! Real headers, against the real compiler.
//!
//! All that we learn from a header is written out as static assertions, which the compiler must
//! accept. Then every macro that we could not evaluate, and the size of every record that we
//! could not lay out, is offered to it as an integer constant, which it must refuse.
//!
//! `CALLBRIDGE_HEADERS=list cargo test --test headers -- --ignored listed` tries other headers: the
//! file has a line `triple header...` for each.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use callbridge_core::types::{Access, Count, Kind, Name, Signature};
use callbridge_core::{Scope, Type};

use super::*;

const MINGW64: &str = "x86_64-w64-mingw32";
const MINGW32: &str = "i686-w64-mingw32";

/// The folder of PyPI's `ziglang`, which has Apple's headers and a clang that is new enough for them.
fn zig() -> PathBuf {
    std::env::var_os("CALLBRIDGE_ZIG").expect("`tests/run apple` sets CALLBRIDGE_ZIG").into()
}

fn include_dirs(triple: &str) -> Vec<PathBuf> {
    if triple.ends_with("darwin") {
        return vec![zig().join("lib/libc/include/any-darwin-any")];
    }
    vec!["/usr/include/libxml2".into(), "/usr/include/lua5.4".into()]
}

struct Compiler<'a> {
    triple: &'a str,
    includes: String,
}

impl Compiler<'_> {
    fn run(&self, options: &[&str], lines: &[String]) -> Output {
        let folder = tempfile::tempdir().unwrap();
        // Our types have no `volatile`, and are printed with two names that need headers.
        let names = "#undef bool\n#define bool _Bool\n#undef va_list\n#define va_list __builtin_va_list";
        let source =
            format!("#define volatile\n{}{names}\n#line 1 \"claims\"\n{}\n", self.includes, lines.join("\n"));
        std::fs::write(folder.path().join("claims.c"), source).unwrap();
        let mut command = Command::new(format!("{}-gcc", self.triple));
        command.args(["-w", "-fno-diagnostics-show-caret", "-ftrack-macro-expansion=0"]);
        if self.triple.ends_with("darwin") {
            command = Command::new(zig().join("zig"));
            command.args([
                "clang",
                "-w",
                "-fno-caret-diagnostics",
                "-ferror-limit=0",
                "-mmacosx-version-min=11",
            ]);
            command.args(["-target", self.triple, "-nostdinc", "-isystem"]).arg(zig().join("lib/include"));
        }
        command.args(include_dirs(self.triple).iter().flat_map(|dir| [Path::new("-I"), dir]));
        command.args(options).arg(folder.path().join("claims.c"));
        command.output().unwrap()
    }

    /// The indices of the lines that it finds fault with.
    fn refused(&self, lines: &[String]) -> BTreeSet<usize> {
        let output = self.run(&["-fsyntax-only"], lines);
        let errors = String::from_utf8_lossy(&output.stderr);
        let numbers = errors.lines().filter_map(|line| line.strip_prefix("claims:")?.split_once(':'));
        let faults = numbers.filter(|(_, rest)| rest.contains("error: "));
        let refused: BTreeSet<_> = faults.map(|(number, _)| number.parse::<usize>().unwrap() - 1).collect();
        assert_eq!(output.status.success(), refused.is_empty(), "{errors}");
        refused
    }

    /// The object-like macros that the headers define, without the compiler's own.
    fn macros(&self) -> BTreeSet<String> {
        let output = String::from_utf8_lossy(&self.run(&["-E", "-dD"], &[]).stdout).into_owned();
        let (mut macros, mut is_compilers) = (BTreeSet::new(), true);
        for line in output.lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["#", _, file] => {
                    is_compilers = ["/gcc", "ziglang/lib/include/", "\"<", "stdc-predef"]
                        .iter()
                        .any(|part| file.contains(part))
                }
                ["#define", name, body] if !is_compilers && !name.contains('(') && is_balanced(body) => {
                    macros.insert(name.to_owned());
                }
                ["#undef", name] => drop(macros.remove(name)),
                _ => {}
            }
        }
        macros
    }
}

/// Whether a macro's body can be put in parentheses without harm to the lines around it.
fn is_balanced(body: &str) -> bool {
    !body.is_empty()
        && !body.contains(['{', '}', ';'])
        && body.matches('(').count() == body.matches(')').count()
}

fn claim(condition: String) -> String {
    format!("_Static_assert({condition}, \"\");")
}

/// What we believe about the type that C spells `spelling`, and about the unnamed records in it.
fn describe_type(spelling: &str, ty: &Type, scope: &mut Scope, claims: &mut Vec<String>) {
    let Ok(extent) = ty.extent(scope.target()) else { return };
    let alignment = format!("__builtin_offsetof(struct {{ char c; {spelling} t; }}, t)");
    claims.push(claim(format!("sizeof({spelling}) == {} && {alignment} == {}", extent.size, extent.align)));
    if let Some(int) = ty.as_int() {
        claims.push(claim(format!("(({spelling})-1 < 0) == {}", u8::from(scope.target().is_signed(int)))));
    }
    let Kind::Record(record) = ty.kind() else { return };
    for field in record.body().unwrap().named_fields().unwrap() {
        let Some(name) = field.name.filter(|name| field.bits.is_none() && !is_macro(scope, name)) else {
            continue;
        };
        claims.push(claim(format!("__builtin_offsetof({spelling}, {name}) == {}", field.offset)));
        let member = format!("__typeof__((({spelling} *)0)->{name})");
        match (field.ty.kind(), field.ty.extent(scope.target())) {
            (Kind::Record(inner), _) if inner.tag.is_none() && field.ty.alias().is_none() => {
                describe_type(&member, &field.ty, scope, claims);
            }
            (_, Ok(extent)) => claims.push(claim(format!("sizeof({member}) == {}", extent.size))),
            _ => {}
        }
    }
}

/// That `ty` is the type that C spells `spelling`, with its parameters and convention.
fn same_type(spelling: &str, ty: &Type) -> Option<String> {
    let text = without_bounds(ty).to_string();
    (!text.contains("<anonymous>"))
        .then(|| claim(format!("__builtin_types_compatible_p({spelling}, {text})")))
}

/// `ty` as C can spell it, where a length cannot name a later parameter.
fn without_bounds(ty: &Type) -> Type {
    let stripped = match ty.kind() {
        _ if ty.alias().is_some() => return ty.clone(),
        Kind::Pointer(pointee) => without_bounds(pointee).pointer(),
        Kind::Function(signature) => {
            let mut signature = Signature::clone(signature);
            for param in &mut signature.params {
                (param.ty, param.bound) = (without_bounds(&param.ty), None);
            }
            Type::new(Kind::Function(signature.into()))
        }
        _ => return ty.clone(),
    };
    if ty.is_const() { stripped.constant() } else { stripped }
}

fn is_macro(scope: &Scope, name: &str) -> bool {
    scope.definition(name).is_some()
}

/// What we believe about `name`. The error if it cannot be used.
fn describe(name: &Name, scope: &mut Scope, claims: &mut Vec<String>) -> Result<(), String> {
    if is_incidental(name) {
        return Ok(());
    }
    if let Some(ty) = scope.tagged(name).filter(|_| !is_macro(scope, name)) {
        describe_type(&ty.to_string(), &ty, scope, claims);
    }
    match scope.lookup(name).map_err(|error| error.to_string())? {
        Some(Entity::Type(ty)) if ty.alias() == Some(name) => {
            describe_type(name, &ty, scope, claims);
            claims.extend(ty.signature().and_then(|_| same_type(name, &ty.unaliased())));
        }
        Some(Entity::Function(global) | Entity::Variable(global)) if global.name == *name => {
            claims.extend(same_type(&format!("__typeof__({name})"), &global.ty));
        }
        Some(Entity::Constant(Constant::Int(value, ty))) => {
            let (bits, size) = (value as u64, ty.extent(scope.target()).unwrap().size);
            claims.push(claim(match ty.pointee() {
                Some(_) => format!("(__UINTPTR_TYPE__)({name}) == {bits}ull"),
                None => format!(
                    "(unsigned long long)({name}) == {bits}ull && (({name}) < 0) == {} && sizeof({name}) == {size}",
                    u8::from(value < 0)
                ),
            }));
        }
        Some(Entity::Constant(Constant::Float(value, _))) => claims.push(claim(match value {
            _ if value.is_finite() => format!("(double)({name}) == {value:e}"),
            _ if value.is_nan() => format!("__builtin_isnan({name})"),
            _ => format!("__builtin_isinf_sign({name}) == {}", value.signum()),
        })),
        Some(Entity::Constant(Constant::Bytes(bytes))) => {
            let escaped: String = bytes.iter().fold(String::new(), |mut text, byte| {
                write!(text, "\\{byte:o}").unwrap();
                text
            });
            claims.push(claim(format!("!__builtin_strcmp({name}, \"{escaped}\")")));
        }
        _ => {}
    }
    Ok(())
}

/// Whether `name` tells where it is used, or which compiler and intrinsics there are.
fn is_incidental(name: &str) -> bool {
    let place = ["OPENSSL_LINE", "OPENSSL_FILE", "SDL_LINE", "SDL_FILE"].contains(&name);
    let vector = name.strip_prefix("__m").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    place || vector || name.starts_with("_MM_") || ["__MINGW_GCC_VERSION", "_lrotl", "_lrotr"].contains(&name)
}

/// Every way in which we differ from the compiler about `headers`, and how many claims it checked.
fn differences(triple: &str, headers: &[&str]) -> (Vec<String>, usize) {
    let includes = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    let compiler = Compiler { triple, includes };
    let mut scope = scope(triple, "");
    scope.add_include_dirs(&include_dirs(triple));
    if let Err(error) = headers.iter().try_for_each(|header| scope.include(Path::new(header))) {
        return (vec![error.to_string()], 0);
    }
    let (mut lines, mut differences) = (Vec::new(), Vec::new());
    let mut unknown = compiler.macros();
    for name in scope.names() {
        match describe(&name, &mut scope, &mut lines) {
            Err(reason) if !reason.contains("the macro") && !is_expected(&reason) => {
                differences.push(format!("{name}: {reason}"));
            }
            Ok(()) => drop(unknown.remove(&*name)),
            Err(_) => {}
        }
        let sizeless = scope.tagged(&name).filter(|ty| ty.extent(scope.target()).is_err());
        unknown.extend(sizeless.map(|ty| format!("sizeof({ty})")));
    }
    let claims = lines.len();
    // Each is in a function of its own, since the compiler reports an unknown name only once.
    let offers = unknown.iter().enumerate();
    lines.extend(
        offers.map(|(index, name)| format!("void offer_{index}(void) {{ enum {{ offer = ({name}) }}; }}")),
    );
    let refused = compiler.refused(&lines);
    differences.extend(refused.range(..claims).map(|&index| format!("false: {}", lines[index])));
    let missed = unknown.iter().zip(claims..).filter(|(_, index)| !refused.contains(index));
    differences.extend(missed.map(|(name, _)| format!("no value for {name}: {}", meaning(&mut scope, name))));
    (differences, claims)
}

/// Whether a declaration is one that no library could export.
fn is_expected(reason: &str) -> bool {
    reason.contains("is static") || reason.contains("no DLL can export")
}

fn check(triple: &str, headers: &str, fewest_claims: usize) {
    let headers: Vec<_> = headers.split_whitespace().collect();
    let (differences, claims) = differences(triple, &headers);
    assert!(differences.is_empty(), "{triple} {headers:?}:\n{}", differences.join("\n"));
    assert!(claims >= fewest_claims, "only {claims} claims about {headers:?}");
    println!("{claims} claims about {} headers hold on {triple}", headers.len());
}

#[test]
fn libraries() {
    let headers = "zlib.h sqlite3.h SDL2/SDL.h curl/curl.h openssl/ssl.h png.h libxml/parser.h expat.h lzma.h \
                   bzlib.h curses.h lauxlib.h";
    for header in headers.split_whitespace() {
        check(LINUX, header, 100);
    }
}

const GLIBC: &str = "stdio.h stdlib.h string.h math.h complex.h time.h signal.h pthread.h unistd.h fcntl.h \
    errno.h dirent.h dlfcn.h elf.h termios.h netdb.h regex.h locale.h wchar.h setjmp.h inttypes.h limits.h \
    float.h ucontext.h sys/stat.h sys/socket.h sys/mman.h sys/epoll.h sys/ioctl.h sys/resource.h sys/wait.h \
    netinet/in.h netinet/tcp.h linux/input.h linux/bpf.h linux/videodev2.h";

#[test]
fn glibc() {
    check(LINUX, GLIBC, 10_000);
}

const APPLE: &str = "stdio.h stdlib.h string.h math.h complex.h time.h signal.h pthread.h unistd.h fcntl.h \
    errno.h dirent.h dlfcn.h termios.h netdb.h regex.h locale.h wchar.h setjmp.h inttypes.h limits.h float.h \
    spawn.h sys/stat.h sys/socket.h sys/mman.h sys/event.h sys/ioctl.h sys/resource.h sys/wait.h sys/sysctl.h \
    sys/mount.h netinet/in.h netinet/tcp.h mach/mach.h mach/mach_time.h mach-o/dyld.h";

/// We pose as GCC, for which the headers say something else here. The first six are the same numbers as `int`s,
/// the next two tell compilers apart, and clang is told that the last is only for iOS.
const ONLY_FOR_GCC: [&str; 9] = [
    "(MACH_VM_RANGE_DATA)",
    "(MACH_VM_RANGE_DEFAULT)",
    "(MACH_VM_RANGE_FIXED)",
    "(MACH_VM_RANGE_NONE)",
    "(TASK_SHARED_REGION_STUBS_DEV)",
    "(TASK_SHARED_REGION_STUBS_PROD)",
    "(DYNAMIC_TARGETS_ENABLED)",
    "(__has_safe_buffers)",
    "(mkstemp_dprotected_np)",
];

#[test]
#[ignore = "needs Apple's headers, so `tests/run apple` runs it"]
fn apple() {
    let headers = Vec::from_iter(APPLE.split_whitespace());
    for triple in ["aarch64-apple-darwin", "x86_64-apple-darwin"] {
        let (mut differences, claims) = differences(triple, &headers);
        println!("{claims} claims about {} headers on {triple}", headers.len());
        differences.retain(|difference| !ONLY_FOR_GCC.iter().any(|name| difference.contains(name)));
        assert!(differences.is_empty() && claims > 5_000, "{triple}:\n{}", differences.join("\n"));
    }
}

/// Each `access` attribute with a size that GCC's preprocessor leaves must be a bound of ours.
#[test]
fn glibc_states_lengths() {
    let headers = "grp.h gshadow.h monetary.h pwd.h regex.h shadow.h stdio.h stdlib.h string.h unistd.h poll.h \
                   sys/epoll.h sys/random.h sys/uio.h sys/xattr.h";
    let includes = headers.split_whitespace().map(|header| format!("#include <{header}>\n"));
    let includes = format!("#define _GNU_SOURCE\n{}", includes.collect::<String>());
    let mut scope = scope(LINUX, &includes);
    let output = Compiler { triple: LINUX, includes }.run(&["-E", "-P"], &[]);
    let mut stated = BTreeSet::new();
    for declaration in String::from_utf8(output.stdout).unwrap().split(';') {
        for rest in declaration.split("__access__ (").skip(1) {
            let words: Vec<_> = rest.split(')').next().unwrap().split(',').map(str::trim).collect();
            let [mode, pointer, size] = words[..] else { continue };
            let name = declaration.split('(').next().unwrap().trim_end().rsplit([' ', '*']).next().unwrap();
            let Ok(Some(Entity::Function(function))) = scope.lookup(name) else { panic!("{declaration}") };
            let [pointer, size] = [pointer, size].map(|index| index.parse::<usize>().unwrap() - 1);
            let bound = function.ty.signature().unwrap().params[pointer].bound.clone().expect(name);
            let access = if mode == "__read_only__" { Access::Reads } else { Access::Writes };
            assert_eq!((bound.count, bound.access), (Count::Value(size), access), "{name}");
            stated.insert(name.to_owned());
        }
    }
    println!("{} functions of glibc have an access attribute with a size", stated.len());
    assert!(stated.len() > 70 && stated.contains("read") && stated.contains("fgets"), "{stated:?}");
}

#[test]
fn windows_x64() {
    check(MINGW64, "windows.h stdio.h math.h", 40_000);
}

#[test]
fn windows_x86() {
    check(MINGW32, "windows.h stdio.h math.h", 40_000);
}

/// The stand-ins, as a target without headers reads them, against the headers that they stand in for.
#[test]
fn stand_ins() {
    for (ours, real) in [("x86_64-windows-msvc", MINGW64), ("i686-windows-msvc", MINGW32)] {
        let includes = "#include <windows.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <limits.h>\n";
        let mut scope = scope(ours, includes);
        let mut claims = Vec::new();
        let built_in = "BOOL BOOLEAN WCHAR DWORD LONG LONGLONG HRESULT LPARAM WPARAM SIZE_T ATOM HWND LPCWSTR \
                        size_t ssize_t off_t int_fast32_t wint_t VARIANT_BOOL ULONG_PTR COLORREF";
        // Microsoft and mingw differ on these.
        let differs =
            |name: &str| name.contains("FAST16") || name == "max_align_t" || name.starts_with("WINAPI_");
        for name in scope.names().into_iter().chain(built_in.split_whitespace().map(Name::from)) {
            if !differs(&name) && describe(&name, &mut scope, &mut claims).is_err() {
                assert!(is_macro(&scope, &name), "{name}");
            }
        }
        let refused = Compiler { triple: real, includes: includes.into() }.refused(&claims);
        let refused: Vec<_> = refused.iter().map(|&index| &claims[index]).collect();
        assert!(refused.is_empty() && claims.len() > 300, "{ours}: {refused:#?}");
    }
}

#[test]
#[ignore = "needs a list of headers in CALLBRIDGE_HEADERS"]
fn listed() {
    let list = std::fs::read_to_string(std::env::var("CALLBRIDGE_HEADERS").unwrap()).unwrap();
    let mut failures = 0;
    for line in list.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let (differences, claims) = differences(words[0], &words[1..]);
        println!("{line}: {claims} claims, {} differences", differences.len());
        differences.iter().take(6).for_each(|difference| println!("  {difference}"));
        failures += differences.len();
    }
    assert_eq!(failures, 0);
}
