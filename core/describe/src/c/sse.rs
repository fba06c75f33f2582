//! The common intrinsics of SSE and SSE2, as [templates](super::template). Every x86-64 compiler has those, so headers
//! use them unasked.

/// What a call of `name` means, if it is such an intrinsic.
pub fn template(name: &str) -> Option<String> {
    let name = name.strip_prefix("_mm_")?;
    match name {
        "pause" | "prefetch" => return Some("(void)0".into()),
        "mfence" | "lfence" | "sfence" => return Some("@fence()".into()),
        _ => {}
    }
    let (operation, suffix) = name.rsplit_once('_')?;
    let body = conversion(operation, suffix).or_else(|| {
        let (lane, whole, lanes, used) = match suffix {
            "ps" | "ps1" => ("float", "F", 4, 4),
            "ss" => ("float", "F", 4, 1),
            "pd" => ("double", "D", 2, 2),
            "sd" => ("double", "D", 2, 1),
            "epi8" => ("signed char", "Q", 16, 16),
            "epu8" => ("unsigned char", "Q", 16, 16),
            "epi16" => ("short", "Q", 8, 8),
            "epu16" => ("unsigned short", "Q", 8, 8),
            "epi32" => ("int", "Q", 4, 4),
            "epu32" => ("unsigned", "Q", 4, 4),
            "epi64" | "epi64x" | "si128" => ("long long", "Q", 2, 2),
            _ => return None,
        };
        let operation = if suffix == "ps1" { format!("{operation}1") } else { operation.into() };
        let code = lane_by_lane(&operation, suffix, lanes, used)?;
        // `T` is a lane and `V` a vector of them. `M` has a signed integer for each lane, and `U` an unsigned one.
        let bits = ["long long", "int", "short", "char"][lanes.ilog2() as usize - 1];
        Some(format!(
            "typedef {lane} T; typedef {whole} W; typedef T V VECTOR; typedef signed {bits} M VECTOR;
             typedef unsigned {bits} U VECTOR; enum {{ N = {lanes}, BITS = 128 / N }}; {code}"
        ))
    })?;
    let text = format!(
        "({{ typedef float F VECTOR; typedef double D VECTOR; typedef long long Q VECTOR; typedef int I VECTOR; {body} }})"
    );
    Some(text.replace("VECTOR", "__attribute__((vector_size(16)))"))
}

/// The operations between vectors of two types, or a vector and a number.
fn conversion(operation: &str, suffix: &str) -> Option<String> {
    const WHOLE: &str = "x > -2147483649.0 && x < 2147483648.0 ? (int)x : -2147483647 - 1";
    let each = |from: &str, to: &str, count: u32, value: &str| {
        format!(
            "{from} a = ({from})$0; {to} r = {{ 0 }}; for (int i = 0; i < {count}; i++) {{ double x = a[i]; {value}; }}"
        )
    };
    Some(match (operation, suffix) {
        ("castsi128" | "castpd", "ps") => "(F)$0;".into(),
        ("castsi128" | "castps", "pd") => "(D)$0;".into(),
        ("castps" | "castpd", "si128") => "(Q)$0;".into(),
        ("cvtss", "f32") => "((F)$0)[0];".into(),
        ("cvtsd", "f64") => "((D)$0)[0];".into(),
        ("cvtsi128", "si32") => "((I)$0)[0];".into(),
        ("cvtsi128", "si64") => "((Q)$0)[0];".into(),
        ("cvtsi32", "si128") => "(Q)(I){ $0 };".into(),
        ("cvtsi64", "si128") => "(Q){ $0 };".into(),
        ("cvtepi32", "ps") => each("I", "F", 4, "r[i] = x") + "r;",
        ("cvtepi32", "pd") => each("I", "D", 2, "r[i] = x") + "r;",
        ("cvtps", "pd") => each("F", "D", 2, "r[i] = x") + "r;",
        ("cvtpd", "ps") => each("D", "F", 2, "r[i] = x") + "r;",
        ("cvttps", "epi32") => each("F", "I", 4, &format!("r[i] = {WHOLE}")) + "(Q)r;",
        ("cvtps", "epi32") => each("F", "I", 4, &format!("x = __builtin_rint(x); r[i] = {WHOLE}")) + "(Q)r;",
        ("cvttss", "si32") => format!("double x = ((F)$0)[0]; {WHOLE};"),
        ("cvtss", "si32") => format!("double x = __builtin_rint(((F)$0)[0]); {WHOLE};"),
        ("cvttsd", "si32") => format!("double x = ((D)$0)[0]; {WHOLE};"),
        ("cvtsd", "si32") => format!("double x = __builtin_rint(((D)$0)[0]); {WHOLE};"),
        _ => return None,
    })
}

/// An operation on the first `used` of so many `lanes`. The others are the first operand's.
fn lane_by_lane(operation: &str, suffix: &str, lanes: u32, used: u32) -> Option<String> {
    let (is_float, is_unsigned) = (suffix.len() == 2 || suffix == "ps1", suffix.starts_with("epu"));
    let with = |operands: &str, statement: &str| {
        format!("V a = (V)$0, r = a; {operands} for (int i = 0; i < {used}; i++) {{ {statement}; }} (W)r;")
    };
    let of_two = |value: &str| with("V b = (V)$1;", &format!("r[i] = {value}"));
    let mask = |test: &str| with("V b = (V)$1;", &format!("M m = (M)r; m[i] = -({test}); r = (V)m"));
    let by_count = |value: &str| with("unsigned n = $1;", &format!("r[i] = {value}"));
    let saturated = |sign: char| {
        let (least, most) =
            if is_unsigned { ("0", "(1 << BITS) - 1") } else { ("-(1 << BITS - 1)", "(1 << BITS - 1) - 1") };
        with(
            "V b = (V)$1;",
            &format!("int x = a[i] {sign} b[i]; r[i] = x < {least} ? {least} : x > {most} ? {most} : x"),
        )
    };
    let listed = |order: &mut dyn Iterator<Item = u32>| {
        format!("(W)(V){{ {} }};", order.map(|index| format!("${index}")).collect::<Vec<_>>().join(", "))
    };
    let size = used * 16 / lanes;
    Some(match (operation, suffix) {
        ("slli" | "bslli", "si128") => shifted_bytes("i >= n ? a[i - n] : 0"),
        ("srli" | "bsrli", "si128") => shifted_bytes("n < 16 - i ? a[i + n] : 0"),
        ("mul", "epu32") => "U a = (U)$0, b = (U)$1; (Q){ 1ull * a[0] * b[0], 1ull * a[2] * b[2] };".into(),
        ("shuffle", "epi32") => by_count("a[n >> 2 * i & 3]"),
        ("shuffle", "ps") => with("V b = $1; int n = $2;", "r[i] = (i < 2 ? a : b)[n >> 2 * i & 3]"),
        ("shuffle", "pd") => with("V b = $1; int n = $2;", "r[i] = (i ? b : a)[n >> i & 1]"),
        ("setzero" | "undefined", _) => "(W){ 0 };".into(),
        ("set1", _) => "T x = $0; V r; for (int i = 0; i < N; i++) r[i] = x; (W)r;".into(),
        ("set", _) => listed(&mut (0..used).rev()),
        ("setr", _) => listed(&mut (0..used)),
        ("load1", _) => "T x = *(const T *)$0; V r; for (int i = 0; i < N; i++) r[i] = x; r;".into(),
        ("load" | "loadu", _) => format!("W r = {{ 0 }}; @copy(&r, (const void *)$0, {size}); r;"),
        ("loadl", "epi64") => "W r = { 0 }; @copy(&r, (const void *)$0, 8); r;".into(),
        ("store" | "storeu" | "stream", _) => format!("W a = $1; (void)@copy((void *)$0, &a, {size});"),
        ("storel", "epi64") => "W a = $1; (void)@copy((void *)$0, &a, 8);".into(),
        ("and", _) => "(W)((Q)$0 & (Q)$1);".into(),
        ("andnot", _) => "(W)(~(Q)$0 & (Q)$1);".into(),
        ("or", _) => "(W)((Q)$0 | (Q)$1);".into(),
        ("xor", _) => "(W)((Q)$0 ^ (Q)$1);".into(),
        ("movemask", _) => {
            "M a = (M)$0; int r = 0; for (int i = 0; i < N; i++) r |= (a[i] < 0) << i; r;".into()
        }
        ("add", _) => of_two("a[i] + b[i]"),
        ("sub", _) => of_two("a[i] - b[i]"),
        ("adds", _) => saturated('+'),
        ("subs", _) => saturated('-'),
        ("mul", _) if is_float => of_two("a[i] * b[i]"),
        ("mullo", _) => of_two("a[i] * b[i]"),
        ("mulhi", _) => of_two("1ll * a[i] * b[i] >> BITS"),
        ("div", _) if is_float => of_two("a[i] / b[i]"),
        ("min", _) => of_two("a[i] < b[i] ? a[i] : b[i]"),
        ("max", _) => of_two("a[i] > b[i] ? a[i] : b[i]"),
        ("avg", _) => of_two("a[i] + b[i] + 1 >> 1"),
        ("move", "ss" | "sd") => of_two("b[i]"),
        ("movehl", "ps") => of_two("i < 2 ? b[i + 2] : a[i]"),
        ("movelh", "ps") => of_two("i < 2 ? a[i] : b[i - 2]"),
        ("unpacklo", _) => of_two("(i & 1 ? b : a)[i / 2]"),
        ("unpackhi", _) => of_two("(i & 1 ? b : a)[(N + i) / 2]"),
        ("sqrt", "sd") => of_two("__builtin_sqrt(b[i])"),
        ("sqrt", _) => with("", "r[i] = __builtin_sqrt(a[i])"),
        // The processor's own are rough, and differ between its makers.
        ("rcp", _) => with("", "r[i] = 1 / a[i]"),
        ("rsqrt", _) => with("", "r[i] = 1 / __builtin_sqrt(a[i])"),
        ("cmpeq", _) => mask("a[i] == b[i]"),
        ("cmpneq", _) => mask("a[i] != b[i]"),
        ("cmplt", _) => mask("a[i] < b[i]"),
        ("cmple", _) => mask("a[i] <= b[i]"),
        ("cmpgt", _) => mask("a[i] > b[i]"),
        ("cmpge", _) => mask("a[i] >= b[i]"),
        ("slli", _) => by_count("n < BITS ? ((U)a)[i] << n : 0"),
        ("srli", _) => by_count("n < BITS ? ((U)a)[i] >> n : 0"),
        ("srai", _) => by_count("a[i] >> (n < BITS ? n : BITS - 1)"),
        _ => return None,
    })
}

fn shifted_bytes(value: &str) -> String {
    format!(
        "typedef char B VECTOR; B a = (B)$0, r; int n = $1; for (int i = 0; i < 16; i++) r[i] = {value}; (Q)r;"
    )
}
