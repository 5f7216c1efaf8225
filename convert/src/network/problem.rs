//! Why one step of a conversion cannot be done.

use crate::Error;

/// A cause in plain words. Whoever knows which node was being converted adds that.
#[derive(Clone, Debug)]
pub(crate) struct Problem(pub(crate) String);

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl From<&str> for Problem {
    fn from(cause: &str) -> Self {
        Self(cause.to_owned())
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self(cause)
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Invalid(problem.0)
    }
}

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::network::problem::Problem(format!($($message)*)).into())
    };
}

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            refuse!($($message)*);
        }
    };
}
