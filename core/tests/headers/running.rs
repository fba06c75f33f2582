//! Macros that take arguments or call functions, run against real libraries.

use callbridge_core::ErrorKind;
use callbridge_core::rust::{Library, Value};

use super::*;

fn load(name: &str, text: &str) -> Library {
    // SAFETY: these libraries are sound to load, and the declarations are true.
    let library = unsafe { Library::load(name) }.unwrap();
    library.declare(text).unwrap();
    library
}

fn run(library: &Library, name: &str, args: &[Value]) -> i64 {
    library.call_macro(name, args).unwrap().as_i64().unwrap()
}

#[test]
fn arithmetic_is_done_in_the_types_of_c() {
    let c = load(
        "c",
        "#include <windows.h>\n#include <stdint.h>\n#define HALF(x) ((x) / 2)\n#define NOT(x) (~(unsigned char)(x))",
    );
    assert_eq!(run(&c, "MAKEWORD", &[2.into(), 3.into()]), 0x0302);
    assert_eq!(run(&c, "FAILED", &[0x8000_4005_i64.into()]), 1);
    assert_eq!(run(&c, "UINT64_C", &[5.into()]), 5);
    assert_eq!(run(&c, "HALF", &[(-7).into()]), -3);
    assert_eq!(run(&c, "NOT", &[true.into()]), -2);
    assert_eq!(c.call_macro("HALF", &[2.5.into()]).unwrap(), Value::from(1.25));
    assert_eq!(c.call_macro("TEXT", &["\"ğ\\\n".into()]).unwrap(), Value::from("\"ğ\\\n"));
    assert_eq!(c.call_macro("HALF", &[]).unwrap_err().kind(), ErrorKind::Type);
    assert_contains(c.call_macro("HALF", &["two".into()]).unwrap_err(), "expected a number");
}

#[test]
fn calls_check_the_scripts_numbers_and_convert_the_macros_own() {
    let c = load(
        "c",
        "int abs(int); int strncmp(const char *, const char *, size_t); long strtol(const char *, char **, int);
        #define SAME(a, b) (strncmp((a), (b), -1) == 0)
        #define NUMBER(text) strtol(text, 0, 10)
        #define PREFIXED(text) NUMBER(\"1\" text)
        #define SIZE(x) abs(x)
        #define THREE abs(-3)
        #define SAFE(p) ((p) && *(p))",
    );
    assert_eq!(run(&c, "SAME", &["ab".into(), "ab".into()]), 1);
    assert_eq!(run(&c, "NUMBER", &["42".into()]), 42);
    assert_eq!(run(&c, "PREFIXED", &["5".into()]), 15);
    assert_eq!(c.get("THREE").unwrap(), Value::from(3));
    assert_eq!(run(&c, "SAFE", &[Value::Null]), 0);
    assert_eq!(c.call_macro("SIZE", &[(1_i64 << 40).into()]).unwrap_err().kind(), ErrorKind::Overflow);
    assert_eq!(c.call_macro("SIZE", &[1.5.into()]).unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn memory_is_read_and_written_within_its_bounds() {
    let c = load(
        "c",
        "typedef struct { unsigned flags; short items[3]; } bag;
        #define ITEM(b, i) ((b)->items[i])
        #define PUT(b, i, v) ((b)->items[i] = (v), (b)->flags |= 1u << 31)
        #define SIZES(b) (sizeof *(b) * 100 + sizeof (b)->items)
        #define RESET(b) do { (b)->flags = 0; { (b)->items[2] = -1; } } while (0)
        #define FLAGS(b) (*&(b)->flags)",
    );
    let bag = c.new("bag", None).unwrap();
    assert_eq!(run(&c, "PUT", &[bag.clone(), 2.into(), 9.into()]), 1 << 31);
    assert_eq!(run(&c, "ITEM", &[bag.clone(), 2.into()]), 9);
    assert_eq!(run(&c, "FLAGS", std::slice::from_ref(&bag)), 1 << 31);
    assert_eq!(run(&c, "SIZES", std::slice::from_ref(&bag)), 1206);
    assert_eq!(c.call_macro("RESET", std::slice::from_ref(&bag)).unwrap(), Value::Null);
    assert_eq!(run(&c, "ITEM", &[bag.clone(), 2.into()]), -1);
    assert_eq!(c.call_macro("ITEM", &[bag, 4.into()]).unwrap_err().kind(), ErrorKind::Index);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn the_macros_of_zlib_and_glibc() {
    let z = load("z", "#include <zlib.h>");
    let stream = z.new("z_stream", None).unwrap();
    assert_eq!(run(&z, "deflateInit", &[stream.clone(), 6.into()]), 0);
    assert_eq!(z.get("deflateEnd").unwrap().call(&[stream]).unwrap(), Value::from(0));
    assert_eq!(z.get("zlib_version").unwrap().string(None).unwrap(), z.get("ZLIB_VERSION").unwrap());

    let c = load(
        "c",
        "#include <sys/stat.h>\n#include <sys/ioctl.h>\n#include <sys/select.h>\n#include <sys/wait.h>",
    );
    let status = c.new("struct stat", None).unwrap();
    c.get("stat").unwrap().call(&["/".into(), status.clone()]).unwrap();
    assert_eq!(run(&c, "S_ISDIR", &[status.field("st_mode").unwrap()]), 1);
    assert_eq!(status.field("st_mtime").unwrap(), status.field("st_mtim").unwrap().field("tv_sec").unwrap());
    assert_eq!(run(&c, "WEXITSTATUS", &[0x300.into()]), 3);
    for ty in ["int".into(), Value::Type(c.ty("int").unwrap().to_owned())] {
        assert_eq!(run(&c, "_IOR", &["T".into(), 0x30.into(), ty]), 0x8004_5430);
    }
    let set = c.new("fd_set", None).unwrap();
    c.call_macro("FD_SET", &[63.into(), set.clone()]).unwrap();
    assert_eq!([62, 63].map(|fd| run(&c, "FD_ISSET", &[fd.into(), set.clone()])), [0, 1]);
}

#[test]
fn only_an_argument_with_a_c_spelling_is_pasted() {
    let c = load("c", "#define SPELL(x) #x\n#define JOIN(x) x ## U");
    assert_eq!(c.call_macro("SPELL", &[12.into()]).unwrap(), Value::from("12"));
    assert_eq!(c.call_macro("SPELL", &[2.5.into()]).unwrap(), Value::from("2.5"));
    assert_contains(
        c.call_macro("JOIN", &[c.new("int", None).unwrap()]).unwrap_err(),
        "needs its argument as C text",
    );
}
