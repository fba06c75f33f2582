//! A game whose Lua script calls a native library, which is rebuilt and reloaded between frames.
//!
//! The script never sees callbridge. The game binds one function, and hands over only that.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use callbridge_lua::mlua::{Function, Lua, ObjectLike, Table, Value};

const SCRIPT: &str = "
    height = 100
    function update() height = fall(height) end
";

/// Compiles the library with the given pull of gravity.
fn build(library: &Path, gravity: i32) -> Result<(), Box<dyn Error>> {
    let source = library.with_extension("c");
    fs::write(&source, format!("int fall(int height) {{ return height - {gravity}; }}"))?;
    let status = Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([library, &source]).status()?;
    if status.success() { Ok(()) } else { Err("the C compiler failed".into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("physics").with_extension(env::consts::DLL_EXTENSION);

    let lua = Lua::new();
    // SAFETY: only this program gets the module, and it declares `fall` as the C source does.
    let callbridge: Table = unsafe { callbridge_lua::open(&lua)? };
    let script = lua.create_table()?;
    lua.load(SCRIPT).set_environment(script.clone()).exec()?;

    for (frame, gravity) in [(1, 10), (2, 25), (3, 1)] {
        build(&path, gravity)?;
        let Value::UserData(physics) = callbridge.call_function("load", path.as_path())? else {
            return Err("load gave no library".into());
        };
        script.set("fall", physics.call_method::<Function>("func", "int fall(int height)")?)?;
        script.call_function::<()>("update", ())?;
        println!("frame {frame}: height {}", script.get::<i32>("height")?);
        physics.call_method::<()>("unload", ())?;
    }

    let outcome = if script.call_function::<()>("update", ()).is_err() { "an error" } else { "it ran" };
    println!("after the last unload: {outcome}");
    Ok(())
}
