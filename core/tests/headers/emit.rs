//! Declarations as JSON, and as C for other FFIs.

use callbridge_core::emit;
use serde_json::json;

use super::*;

#[test]
fn json_describes_the_header_and_the_types_that_it_needs() {
    let all = emit::json(&mut header(WIN32, VENDOR));
    let find = |list: &str, key: &str, name: &str| {
        all[list].as_array().unwrap().iter().find(|item| item[key] == name).cloned().unwrap_or_default()
    };
    let topla = find("functions", "name", "Topla");
    assert_eq!((&topla["convention"], &topla["params"][1]["name"]), (&json!("stdcall"), &json!("b")));
    let packet =
        &all["records"][find("typedefs", "name", "vendor_packet")["record"].as_u64().unwrap() as usize];
    assert_eq!(
        packet["fields"][1],
        json!({ "name": "length", "type": "uint32_t", "size": 4, "align": 4, "offset": 1 })
    );
    assert_eq!(find("constants", "name", "VENDOR_VERSION")["value"], "2.1");
    assert_eq!(find("macros", "name", "VENDOR_JOIN")["definition"], "#define VENDOR_JOIN(a, b) a##b");
    let inline = find("functions", "name", "vendor_twice");
    assert_eq!((&inline["type"], &inline["symbol"]), (&json!("int(int x)"), &json!(null)));
    assert_eq!(find("records", "tag", "tagRECT")["size"], 16);
    assert!(find("records", "tag", "_GUID").is_null());
}

#[test]
fn cdef_keeps_every_layout_and_leaves_out_what_it_would_pass_wrongly() {
    let mut original = header(WIN32, VENDOR);
    let text = emit::c(&mut original);
    let mut copy = scope(WIN32, &text);
    for ty in ["vendor_packet", "struct vendor_state"] {
        assert_eq!(size(&mut copy, ty), size(&mut original, ty));
    }
    assert_eq!(meaning(&mut copy, "Topla"), meaning(&mut original, "Topla"));
    assert_contains(&text, "unsigned char length[4]; /* uint32_t */");
    assert_contains(
        &text,
        "/* left out: int vendor_send(vendor_packet packet): cffi or LuaJIT would get it wrong */",
    );
    assert_contains(&text, "/* left out: vendor_twice: it is static, so no library exports it */");
}

#[test]
fn a_string_cannot_escape_its_comment() {
    let text = emit::c(&mut scope(LINUX, "#define S \"*/ int smuggled; /* ]]\""));
    assert!(scope(LINUX, &text).names().is_empty() && !text.contains("]]"));
}

/// The real readers must accept the text, and agree with us on every record in it.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn cffi_and_luajit_read_it() {
    const PYTHON: &str = "import cffi\nffi = cffi.FFI()\nffi.cdef(open('decl.h').read())\n\
        for line in open('facts'):\n    ty, field, number = line.split(',')\n    \
        assert (ffi.offsetof(ty, field) if field else ffi.sizeof(ty)) == int(number), line";
    const LUA: &str = "local ffi = require 'ffi' ffi.cdef(io.open('decl.h'):read '*a')
        for line in io.lines('facts') do
            local ty, field, number = line:match '(.*),(.*),(.*)'
            assert((field ~= '' and ffi.offsetof(ty, field) or ffi.sizeof(ty)) == tonumber(number), line)
        end";
    let headers = "zlib.h sqlite3.h stdio.h stdlib.h math.h signal.h sys/stat.h sys/epoll.h SDL2/SDL.h curl/curl.h png.h";
    let mut checked = 0;
    for source in headers.split(' ').map(|name| format!("#include <{name}>")).chain([VENDOR.into()]) {
        let mut scope = scope(LINUX, &source);
        let (text, all) = (emit::c(&mut scope), emit::json(&mut scope));
        let mut facts = String::new();
        for record in all["records"].as_array().unwrap() {
            let (Some(tag), Some(fields)) = (record["tag"].as_str(), record["fields"].as_array()) else {
                continue;
            };
            let ty = format!("{} {tag}", record["kind"].as_str().unwrap());
            facts += &format!("{ty},,{}\n", record["size"]);
            for field in
                fields.iter().filter(|field| field["name"].is_string() && field["bit_width"].is_null())
            {
                facts += &format!("{ty},{},{}\n", field["name"].as_str().unwrap(), field["offset"]);
            }
        }
        checked += facts.lines().count();
        let folder = folder(&[("decl.h", text), ("facts", facts)]);
        for (program, option, script) in [("/usr/bin/python3", "-c", PYTHON), ("luajit", "-e", LUA)] {
            let output = std::process::Command::new(program)
                .args([option, script])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{program}, {source}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
    }
    assert!(checked > 1000, "only {checked} sizes and offsets");
}
