//! What the two processes say to each other. A message is one encoded value, and then any bytes: its *tail*.

use std::ops::Range;

use callbridge_native::loader::Key;
use callbridge_native::sys::va_list::Scalar;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Crossing, ErrorKind, Result, Target, error};

/// The helper's first argument. The two programs must come from one release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most bytes of memory that one message carries.
pub const LARGEST_COPY: usize = 1 << 20;

/// A message. That of a call needs no allocation.
pub type Message = SmallVec<[u8; 256]>;

/// A path, as the bytes that the script's system has for it.
pub type Name = Vec<u8>;

/// What the script asks. Each says what its [`Answer::Done`] is followed by.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// The tail is a flat frame. It gives a [`Called`], and the start of the frame or all of it.
    Call(Call),
    /// Ends a callback. The tail is the start of its flat frame.
    Return {
        codes: Codes,
        unwinds: bool,
        has_failed: bool,
    },
    /// It gives a [`Hello`].
    Hello,
    /// The script's thread has ended. It has no answer.
    Bye,
    /// Maps a piece of shared memory, and says whether its addresses were free.
    Map {
        range: Range<usize>,
        section: u64,
        is_for_loans: bool,
    },
    ChangeFolder(Name),
    /// It gives an [`Opened`]. With no names, it means the process.
    Open {
        names: Option<Vec<Name>>,
        search_dirs: Vec<Name>,
        symbols: Option<Vec<String>>,
        global: bool,
        flags: Option<i32>,
    },
    /// The script has dropped these modules, which stay loaded.
    Abandon(Vec<usize>),
    /// It says whether the module's file has gone.
    Close(usize),
    /// It gives a `Diagnosis`.
    Diagnose {
        name: Name,
        search_dirs: Vec<Name>,
    },
    /// Where each loaded file lies.
    Images,
    /// Where each unloaded file lay, with the library whose unloading took it.
    Unloaded,
    /// This and the next four ask a module what `Symbols` does.
    ExportNames(usize),
    Symbol(usize, #[serde(borrow)] Key<'a>),
    Content(usize, usize),
    Owns(usize, usize),
    Variable(usize, &'a str, usize),
    /// The tail is a [`Crossing`]. It gives a number for that.
    Prepare,
    /// Drops the `dead` trampolines, and gives the address of a new one.
    Trampoline {
        crossing: usize,
        errno: usize,
        dead: Vec<usize>,
    },
    /// It says whether the memory can be read, and written too if that is asked. Its bytes are then the tail.
    Read {
        address: usize,
        size: usize,
        is_for_writing: bool,
    },
    /// Like [`Request::Read`], but it stops before a NUL of `unit` bytes, and touches no page after that.
    ReadText {
        address: usize,
        size: usize,
        unit: usize,
    },
    /// Writes the tail, and says whether it could.
    Write(usize),
    /// It gives the bytes of the next argument in a `va_list`.
    NextInList(usize, Scalar),
    FreeBstr(usize),
    /// What the code that is not zero means, in words.
    Describe(Codes),
}

/// One call, or one for each of some rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Call {
    /// What [`Helper::prepare`](crate::Helper::prepare) gave.
    pub crossing: usize,
    /// The function's address.
    pub code: usize,
    /// What [`Module::errno`](crate::Module::errno) holds.
    pub errno: usize,
    /// What the function starts with.
    pub codes: Codes,
    /// The pages that C may use until it returns.
    pub loans: Vec<Range<usize>>,
    /// The rows, if there are any.
    pub rows: Option<Box<Rows>>,
}

/// A loop of calls. The helper answers when it is done, or after a twentieth of a second.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rows {
    /// Those to do.
    pub range: Range<usize>,
    /// The arguments that differ from row to row.
    pub inputs: Vec<Column>,
    /// Where the results go.
    pub output: Option<Column>,
}

/// An array that has one value of a flat frame for each row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Column {
    /// Where the value lies in the frame.
    pub at: usize,
    /// That of the first item.
    pub address: usize,
    /// That of one item.
    pub size: usize,
    /// Whether it is a signed integer, and so is extended with its sign.
    pub is_signed: bool,
}

/// `errno` and `GetLastError()`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Codes {
    pub errno: i32,
    pub last_error: u32,
}

/// What the helper says.
#[derive(Serialize, Deserialize)]
pub enum Answer<'a> {
    /// The request's own answer follows.
    Done,
    Failed(ErrorKind, &'a str),
    /// C has called a trampoline. The tail is a flat frame, and requests may come before the [`Request::Return`].
    Callback {
        address: usize,
        codes: Codes,
        result_size: usize,
    },
    /// C's thread has ended. It has no answer.
    Bye,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub target: Target,
    /// Windows' ANSI code page.
    pub code_page: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Called {
    pub codes: Codes,
    /// The row to go on with.
    pub next_row: usize,
    /// How C broke the rules of the call.
    pub fault: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub module: usize,
    pub name: String,
    pub path: Option<Name>,
    pub target: Target,
    pub takes_ansi: bool,
    pub image: Option<Range<usize>>,
    pub errno: usize,
}

/// What a helper notes as it dies.
#[derive(Default, Serialize, Deserialize)]
pub struct Report<'a> {
    /// The signal, or Windows' exception.
    pub code: u32,
    pub is_stack_overflow: bool,
    /// The memory that could not be touched.
    pub address: Option<usize>,
    pub instruction: usize,
    /// The file that holds the instruction, and where that starts.
    #[serde(borrow)]
    pub file: Option<(&'a str, usize)>,
    /// The lane that the thread was serving.
    pub lane: Option<u16>,
}

/// Adds `value` to a message.
#[inline]
pub fn encode(message: &mut Message, value: &impl Serialize) -> Result<()> {
    struct Appender<'a>(&'a mut Message);
    impl postcard::ser_flavors::Flavor for Appender<'_> {
        type Output = ();

        #[inline]
        fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
            self.0.push(byte);
            Ok(())
        }

        fn finalize(self) -> postcard::Result<()> {
            Ok(())
        }
    }
    postcard::serialize_with_flavor(value, Appender(message))
        .map_err(|_| error!(Value, "a path is not valid Unicode"))
}

/// The value that `bytes` start with, and the rest of them.
#[inline]
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).ok()
}

/// A crossing in the form that [`Request::Prepare`] takes.
pub fn encoded(crossing: &Crossing) -> Result<Message> {
    let mut message = Message::new();
    encode(&mut message, crossing).map(|()| message)
}
