//! Initialisers, finalisers, and what keeps a library loaded.

use std::ffi::CStr;

use callbridge_core::loader::{Key, Module, OpenOptions, Origin, Symbols};

use crate::{call, file_name, fixture, folder_with, function, open};

/// The letters that the `life` fixture has recorded. They outlive it.
pub struct Events(*mut [u8; 4096]);

impl Events {
    pub fn of(life: &Module) -> Self {
        let buffer = Box::into_raw(Box::new([0; 4096]));
        let record_in = function(life, "record_in", "void(char *)").unwrap();
        // SAFETY: that is its type, and the buffer is never freed.
        unsafe { std::mem::transmute::<usize, extern "C" fn(*mut u8)>(record_in)(buffer.cast()) };
        Self(buffer)
    }

    pub fn all(&self) -> String {
        // SAFETY: the buffer holds a C string.
        unsafe { CStr::from_ptr(self.0.cast()) }.to_string_lossy().into()
    }

    /// Without the threads of other tests.
    fn of_process(&self) -> String {
        self.all().replace(['T', 't'], "")
    }
}

fn counter(life: &Module) -> *mut i32 {
    life.variable("counter", Some(4)).unwrap() as *mut i32
}

#[test]
fn closing_runs_finalisers_once_nothing_else_holds_the_library() {
    let folder = folder_with(&["life"]);
    let [first, second] = [(); 2].map(|()| open(folder.path().join(file_name("life"))).unwrap());
    let events = Events::of(&first);
    assert!(!first.close().unwrap());
    assert_eq!(events.of_process(), "P");
    assert!(second.close().unwrap());
    assert_eq!(events.of_process(), "Pp");
    assert_eq!(second.symbol(Key::Name("counter")), None);
}

#[test]
fn a_dropped_library_stays_until_a_later_one_is_closed() {
    let folder = folder_with(&["life"]);
    let load = || open(folder.path().join(file_name("life"))).unwrap();
    let events = Events::of(&load());
    // SAFETY: a dropped library stays loaded, which is what this checks.
    (0..3).for_each(|_| unsafe { *counter(&load()) += 1 });
    // SAFETY: as above.
    assert_eq!(unsafe { *counter(&load()) }, 3);
    assert!(load().close().unwrap());
    assert_eq!(events.of_process(), "Pp");
    // SAFETY: as above.
    assert_eq!(unsafe { *counter(&load()) }, 0);
}

#[test]
fn the_floating_point_mode_outlasts_a_load_and_an_unload() {
    let observer = open(fixture("float_observer")).unwrap();
    let before = call(&observer, "mode");
    let changer = open(fixture("float_mode")).unwrap();
    assert_ne!(call(&changer, "chosen_mode"), before);
    assert_eq!(call(&observer, "mode"), before);
    assert!(changer.close().unwrap());
    assert_eq!(call(&observer, "mode"), before);
}

#[test]
fn the_process_has_the_c_runtime_and_cannot_be_unloaded() {
    let process = Module::open(&Origin::Process, &OpenOptions::default()).unwrap();
    for name in ["strlen", "sprintf"] {
        assert_eq!(
            process.symbol(Key::Name(name)).unwrap(),
            open("c").unwrap().symbol(Key::Name(name)).unwrap()
        );
    }
    crate::assert_fails(function(&process, "strlem", "int(void)"), &["this process", "'strlen'"]);
    assert!(!process.close().unwrap());
    function(&open("m").unwrap(), "cos", "double(double)").unwrap();
}

#[cfg(any(windows, target_arch = "x86_64"))]
#[test]
fn each_process_has_its_own_copy_of_a_variable() {
    let counter = counter(&open(fixture("life")).unwrap());
    // SAFETY: the library stays loaded, and no other test uses this copy of it.
    unsafe {
        assert_eq!(counter.replace(std::process::id().cast_signed()), 0);
        crate::is_alone_in(&crate::fixtures(), &[]);
        assert_eq!(*counter, std::process::id().cast_signed());
    }
}
