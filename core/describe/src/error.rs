//! The one error type. It is boxed, so a `Result` stays small on the call path.

use std::any::Any;
use std::fmt::{self, Display};
use std::sync::Arc;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. A binding maps each kind to one of its language's errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// A library or other binary file cannot be found, read or loaded.
    Load,
    /// A library has no such name.
    Symbol,
    /// C text is wrong, or declares something that cannot be used.
    Declaration,
    /// Something is used after it was closed, or closed while it is in use.
    Lifetime,
    /// A value of the wrong type, or a wrong number of them.
    Type,
    /// A number that its C type cannot hold.
    Overflow,
    /// A value of the right type that cannot be used.
    Value,
    /// An access outside known bounds.
    Index,
    /// A record has no such field.
    Field,
    /// Values or calls are nested too deeply.
    Recursion,
    /// Memory ran out.
    Memory,
    /// C broke the rules of the call: it unbalanced the stack or let an exception escape.
    Call,
    /// The helper process that a library lives in has died.
    Crash,
    /// A call took longer than its library allows, so its helper process was ended.
    Timeout,
    /// A function returned its `fails_on` value.
    Os {
        /// `errno` after the call.
        errno: i32,
        /// `GetLastError()` after the call; zero outside Windows.
        last_error: u32,
    },
    /// A function's result met its `fails_on` condition.
    Status {
        /// That result.
        status: i128,
        /// `errno` after the call.
        errno: i32,
    },
    /// C's characters are not valid in their encoding. [`Error::payload`] may carry them.
    Decoding,
    /// The script raised its own error, which [`Error::payload`] carries.
    Script,
}

/// A failure, with a message that names its cause.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The way from the outermost value to the bad one, such as `.points[2].x`.
    path: String,
    payload: Option<Arc<dyn Any + Send + Sync>>,
}

/// Builds an [`Error`] from a kind's name and `format!` arguments.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

impl Error {
    /// An error of `kind`.
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, path: String::new(), payload: None }))
    }

    /// Wraps a script's own error, so that it can cross the core and be raised again unchanged.
    #[cold]
    pub fn script(message: impl Display, payload: impl Any + Send + Sync) -> Self {
        Self::new(ErrorKind::Script, message).with_payload(payload)
    }

    /// Adds what a binding needs to make its language's error.
    pub fn with_payload(mut self, payload: impl Any + Send + Sync) -> Self {
        self.0.payload = Some(Arc::new(payload));
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What was given to [`Error::script`] or [`Error::with_payload`].
    pub fn payload<T: Any>(&self) -> Option<&T> {
        self.0.payload.as_ref()?.downcast_ref()
    }

    /// Records that the bad value lies one `step` inside another, such as `.x` or `[2]`.
    #[cold]
    pub fn inside(mut self, step: impl Display) -> Self {
        const LONGEST: usize = 200;
        match self.0.path.len() > LONGEST {
            true if self.0.path.starts_with("[...]") => {}
            true => self.0.path.insert_str(0, "[...]"),
            false => self.0.path.insert_str(0, &step.to_string()),
        }
        self
    }

    /// Puts `place` in front of the message, such as the function and parameter.
    #[cold]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.message = match self.0.path.is_empty() {
            true => format!("{place}: {self}"),
            false => format!("{place}, {self}"),
        };
        self.0.path.clear();
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.path.is_empty() {
            write!(f, "at {}: ", self.0.path)?;
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}
