//! The C++ that interfaces carry.

use callbridge_core::emit;

use super::*;

const WIN64: &str = "x86_64-windows-msvc";

fn offsets(scope: &mut Scope, ty: &str) -> Vec<String> {
    let body = scope.parse_type(ty).unwrap().as_record().unwrap().body().unwrap();
    let fields = body.named_fields().unwrap().into_iter();
    fields.map(|field| format!("{}@{}", field.name.unwrap(), field.offset)).collect()
}

/// The virtual methods, in the order of their slots.
fn table(scope: &mut Scope, ty: &str) -> Vec<String> {
    let class = scope.parse_type(ty).unwrap().class(scope.target()).unwrap();
    (0..class.slots()).map(|slot| class.at_slot(slot).unwrap().full_name()).collect()
}

/// Why `name` is listed as unusable.
fn listed(scope: &mut Scope, name: &str) -> String {
    let all = emit::json(scope);
    let item = all["unusable"].as_array().unwrap().iter().find(|item| item["name"] == name);
    item.unwrap_or_else(|| panic!("{name} is not listed"))["reason"].as_str().unwrap().to_owned()
}

#[test]
fn a_class_that_is_only_named_is_opaque() {
    let mut scope = header(LINUX, "class Device; extern \"C\" Device *open(class Port *port, int class_);");
    assert_eq!(meaning(&mut scope, "open"), "struct Device *open(struct Port *port, int class_)");
}

#[test]
fn cxx_words_stay_names_in_c() {
    let text = "struct s { int class, operator, template, friend; unsigned private : 3; char *using; int (*virtual)(int); };
                typedef int mutable; struct t { mutable a; }; int f(int class, int namespace); struct none {};";
    let mut scope = header(LINUX, text);
    assert_eq!((size(&mut scope, "struct s"), size(&mut scope, "struct t")), (40, 4));
    assert_eq!(meaning(&mut scope, "f"), "int f(int class, int namespace)");
    assert_eq!(size(&mut scope, "struct none"), 0);
}

#[test]
fn methods_and_default_values_leave_a_struct_usable() {
    let text = "struct Point {
        Point() : x{0}, y(1) {} explicit Point(int both); ~Point() = default;
        int x = 1, y{2}; mutable short z;
        int sum() const noexcept { return x + y; }
        auto scaled(int by) const -> Point;
        bool operator==(const Point &) const; Point &operator()(int); operator bool() const;
        template <class T> T as() const { return T(x); }
        friend bool operator<(Point a, Point b) { return a.x < b.x; }
        static int count; static Point origin();
      private: char last; };
      inline bool Point::operator==(const Point &other) const { return x == other.x; }
      inline Point::Point(int both) : x(both), y{both} {}
      int after(Point *p);";
    let mut scope = header(LINUX, format!("namespace geo {{ {text} }}"));
    assert_eq!(offsets(&mut scope, "Point"), ["x@0", "y@4", "z@8", "last@10"]);
    assert_eq!(meaning(&mut scope, "after"), "int after(struct Point *p)");
    assert_eq!(
        meaning(&mut scope, "Point::scaled"),
        "struct Point Point::scaled(const struct Point *this, int by) as geo::Point::scaled"
    );
    assert_eq!(
        meaning(&mut scope, "Point::origin"),
        "struct Point Point::origin(void) as geo::Point::origin"
    );
    assert_eq!(meaning(&mut scope, "Point::count"), "int count as geo::Point::count");
    assert_contains(listed(&mut scope, "Point::sum"), "C++ code in the header");
    assert_contains(listed(&mut scope, "Point::operator=="), "C++ code in the header");
    assert_contains(listed(&mut scope, "Point::as"), "a C++ template");
    assert_contains(listed(&mut scope, "Point::operator bool"), "conversion operator");
}

#[test]
fn an_empty_struct_has_a_byte_wherever_the_text_shows_cxx() {
    let holder = "struct Empty {}; struct Holder { struct Empty first; char second; };";
    for text in [format!("class X; {holder}"), format!("{holder} extern \"C\" int f(void);")] {
        assert_eq!(offsets(&mut header(LINUX, &text), "Holder"), ["first@0", "second@1"]);
        assert_eq!(size(&mut scope(LINUX, &text), "Empty"), 1);
    }
    assert_eq!(size(&mut header(WIN64, holder), "Holder"), 2);
    assert_eq!(size(&mut header(LINUX, holder), "Holder"), 1);
}

#[test]
fn names_inside_a_class_belong_to_it() {
    let text = "enum { LIMIT = 2 }; typedef char Unit;
        struct A { enum { ID = 101, LIMIT = 5 }; typedef int Unit; Unit items[LIMIT]; struct Inner { char c; }; };
        struct B { enum { ID = 102 }; static const int ONLY = 7; Unit items[LIMIT]; struct Inner { long c; } inner; };
        struct C : A { Unit more[LIMIT]; A::Inner inner; char last[B::ID]; };
        enum class Colour { Red = 3 }; struct D { char items[Colour::Red]; };";
    for target in [LINUX, "x86_64-windows-gnu"] {
        let mut scope = header(target, text);
        assert_eq!(["A", "C", "D"].map(|ty| size(&mut scope, ty)), [20, 144, 3]);
        assert_eq!(offsets(&mut scope, "B")[1], if target == LINUX { "inner@8" } else { "inner@4" });
        let values = ["A::ID", "B::ID", "LIMIT", "ONLY"].map(|name| meaning(&mut scope, name));
        assert_eq!(values, ["(int) 101", "(int) 102", "(int) 2", "(int) 7"]);
        assert_contains(meaning(&mut scope, "ID"), "several classes have a 'ID'");
    }
}

#[test]
fn a_missing_standard_header_fails_only_what_needs_it() {
    let text = "#include <functional>\n#include <string>\n typedef char string;
        struct Job { int id; std::function<void(int)> done; virtual int run(int); virtual std::string name(); virtual void stop(); };
        std::size_t count(Job *job); void rename(const std::string &name);";
    let mut scope = header(LINUX, text);
    assert_eq!(meaning(&mut scope, "count"), "size_t count(struct Job *job)");
    assert_eq!(table(&mut scope, "Job"), ["run(int)", "name", "stop()"]);
    for (name, needs) in [("Job", "std::function"), ("Job::name", "std::string"), ("rename", "std::string")] {
        assert_contains(listed(&mut scope, name), &format!("'{needs}' is of C++'s standard library"));
    }
}

#[test]
fn what_cannot_be_laid_out_is_listed_with_its_reason() {
    let text = "struct A { virtual void a(); }; struct B { virtual void b(); }; template <class T> struct Box { T item; };
        struct Both : A, B {}; struct Shared : virtual A {}; struct Boxed : Box<int> {}; struct Orphan : Missing { int x; };
        class EXPORT Device { int x; }; struct Macro { virtual void a(); Q_OBJECT virtual void b(); };
        struct Hidden { VIRTUAL void a(); virtual void b(); }; struct Call { DECLARE(Call); virtual void b(); };
        int after(Both *, Device *);";
    let mut scope = header(LINUX, text);
    for (name, reason) in [
        ("Both", "only the first base"),
        ("Shared", "virtual base"),
        ("Box", "a C++ template"),
        ("Boxed", "a C++ template"),
        ("Orphan", "unknown type 'Missing'"),
        ("Device", "expected ';'"),
        ("Hidden", "unknown type 'VIRTUAL'"),
        ("Call", "unknown type 'DECLARE'"),
    ] {
        assert_contains(listed(&mut scope, name), reason);
        assert!(scope.parse_type(name).ok().and_then(|ty| ty.class(scope.target())).is_none(), "{name}");
    }
    assert_contains(listed(&mut scope, "Macro"), "unknown type 'Q_OBJECT'");
    assert_eq!(meaning(&mut scope, "after"), "int after(struct Both *, struct Device *)");
}

#[test]
fn slots_follow_the_targets_order() {
    let text = "struct A { virtual void f(int); virtual ~A(); virtual void g(); virtual void f(long); virtual void f(int) const; };
        struct B : A { void h(char); void f(long) override; virtual void i(int &); ~B(); virtual void h(); virtual void i(int *); };";
    let itanium =
        ["f(int)", "~()", "delete()", "g()", "f(long)", "f(int) const", "i(int *)", "h()", "i(int *)"];
    assert_eq!(table(&mut header(LINUX, text), "B"), itanium);
    let microsoft =
        ["f(int) const", "f(long)", "f(int)", "delete(unsigned int)", "g()", "h()", "i(int *)", "i(int *)"];
    assert_eq!(table(&mut header(WIN64, text), "B"), microsoft);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod compilers {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    /// A class that may use the `number` classes before it. It has no bit-field, which `offsetof` could not find.
    fn random_class(random: &mut fastrand::Rng, number: usize) -> String {
        let earlier = |random: &mut fastrand::Rng| format!("C{}", number - 1 - random.usize(..number.min(6)));
        let count = if number == 0 { 0 } else { [0, 0, 1, 1, 1, 2][random.usize(..6)] };
        let mut bases: Vec<_> = (0..count).map(|_| format!("public {}", earlier(random))).collect();
        bases.dedup();
        let mut body = String::new();
        for index in 0..random.usize(..6) {
            let scalars = ["char", "char", "short", "int", "long long", "double", "void *", "bool"];
            let (name, scalar) = (format!("m{number}_{index}"), scalars[random.usize(..8)]);
            body += &match random.usize(..24) {
                0 => "private: ".to_owned(),
                1 => "public: ".to_owned(),
                2 => format!("C{number}(char (*)[{}]); ", index + 1),
                3 | 4 => format!("virtual int {name}(); "),
                5 => format!("int {name}() const {{ return 1; }} "),
                6 if !body.contains('~') => format!("~C{number}(); "),
                7 => format!("{scalar} {name} = 0; "),
                8 | 9 if number > 0 => format!("{} {name}; ", earlier(random)),
                10 => format!("{scalar} {name}[3]; "),
                11 => format!("unsigned char : {}; char {name}; ", random.usize(1..8)),
                12 if !body.contains("operator") => format!("C{number} &operator=(const C{number} &); "),
                _ => format!("{scalar} {name}; "),
            };
        }
        let (keyword, colon) = (["struct", "class"][random.usize(..5) / 4], if count > 0 { ":" } else { "" });
        let text = format!("{keyword} C{number} {colon} {} {{ {body}}};\n", bases.join(", "));
        match random.usize(..8) {
            0 => format!("#pragma pack(push, {})\n{text}#pragma pack(pop)\n", 1 << random.usize(..4)),
            _ => text,
        }
    }

    /// Random families of classes in namespaces, with assertions of all that we make of them; and how many we refuse.
    fn assertions(triple: &str, families: u64) -> (String, usize) {
        let (mut all, mut refused) = (String::new(), 0);
        for family in 0..families {
            let mut random = fastrand::Rng::with_seed(family);
            let text: String = (0..8).map(|number| random_class(&mut random, number)).collect();
            let mut scope = header(triple, format!("class Cxx;\n{text}"));
            all += &format!("namespace n{family} {{\n{text}");
            for name in (0..8).map(|number| format!("C{number}")) {
                let Ok(body) = scope.parse_type(&name).unwrap().as_record().unwrap().body() else {
                    refused += 1;
                    continue;
                };
                let (size, align) = (body.extent.size, body.extent.align);
                all += &format!(
                    "static_assert(sizeof({name}) == {size} && alignof({name}) == {align}, \"\");\n"
                );
                let fields = body.named_fields().unwrap();
                // A member that is inherited twice has no one offset.
                let has_twins = fields.iter().any(|field| field.name.as_ref().unwrap().starts_with('C'));
                for field in
                    fields.iter().filter(|field| !has_twins && field.name.as_deref() != Some("_vptr"))
                {
                    let (member, offset) = (field.name.as_ref().unwrap(), field.offset);
                    all +=
                        &format!("static_assert(__builtin_offsetof({name}, {member}) == {offset}, \"\");\n");
                }
            }
            all += "}\n";
        }
        (all, refused)
    }

    #[test]
    fn random_classes_have_the_compilers_layouts() {
        let families = std::env::var("ORACLE_CASES").map_or(300, |count| count.parse().unwrap());
        for (triple, command) in [
            (LINUX, "g++"),
            ("i686-linux-gnu", "g++ -m32"),
            ("aarch64-apple-darwin", "clang++ --target=arm64-apple-darwin"),
            (WIN64, "clang++ --target=x86_64-windows-msvc"),
            (WIN32, "clang++ --target=i686-windows-msvc"),
        ] {
            let ((text, refused), words) = (assertions(triple, families), Vec::from_iter(command.split(' ')));
            let mut compiler = Command::new(words[0]);
            compiler
                .args(&words[1..])
                .args("-std=c++17 -w -fno-access-control -fsyntax-only -xc++ -".split(' '));
            let mut child = compiler.stdin(Stdio::piped()).spawn().unwrap();
            child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
            if !child.wait().unwrap().success() {
                let kept = tempfile::NamedTempFile::new().unwrap().keep().unwrap().1;
                std::fs::write(&kept, text).unwrap();
                panic!("{command} disagrees with {}", kept.display());
            }
            println!("{triple}: {refused} of {} classes are refused", 8 * families);
            assert!(refused < if triple.contains("apple") { 3 } else { 1 } * families as usize);
        }
    }
}
