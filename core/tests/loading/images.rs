//! Which program or library an address belongs to.

use callbridge_core::loader::{Symbols, image_at, images};

use crate::{file_name, fixture, function, open};

#[test]
fn an_image_holds_a_librarys_code_and_data_until_it_is_unloaded() {
    // No other test loads a library of this size, which could take its addresses.
    let names = open(fixture("large")).unwrap();
    let variable = |name| names.variable(name, None).unwrap();
    let code = function(&names, "mul", "int stdcall(int, int)").unwrap();
    let image = image_at(code).unwrap();
    for address in [
        variable("limit"),
        variable("counter"),
        variable("zeros") + (1 << 20) - 1,
        image.start,
        image.end - 1,
    ] {
        assert_eq!(image_at(address), Some(image.clone()));
    }
    assert!(image.len() < 2 << 20, "{image:x?}");
    assert_eq!(images().iter().filter(|other| other.contains(&code)).collect::<Vec<_>>(), [&image]);
    assert!(names.close().unwrap());
    assert!(!images().contains(&image));
}

#[test]
fn the_program_is_an_image_and_its_heap_and_stack_are_not() {
    static GLOBAL: u8 = 1;
    let program = image_at(&raw const GLOBAL as usize).unwrap();
    assert!(program.contains(&(file_name as *const () as usize)) && images().contains(&program));
    let heap = Box::new(0);
    assert_eq!(
        [0, usize::MAX, &raw const *heap as usize, &raw const heap as usize].map(image_at),
        [const { None }; 4]
    );
}

#[test]
fn only_a_thread_local_variable_has_a_copy_for_each_thread() {
    let names = open(fixture("names")).unwrap();
    for (name, is_local) in [
        ("counter", false),
        ("limit", false),
        #[cfg(unix)]
        ("per_thread", true),
    ] {
        let find = || {
            let address = names.variable(name, Some(4)).unwrap();
            assert_eq!(names.variable_at(name, address).is_thread_local, is_local, "{name}");
            address
        };
        assert_eq!(find() != std::thread::scope(|threads| threads.spawn(find).join().unwrap()), is_local);
    }
}
