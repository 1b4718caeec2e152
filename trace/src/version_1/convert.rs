//! What the conversions from format 1 have in common.

/// Converts each item of a list.
pub fn each<Stored: Into<Today>, Today>(items: Vec<Stored>) -> Vec<Today> {
    items.into_iter().map(Into::into).collect()
}

/// Defines a struct as format 1 stored it, with its conversion to a struct of today that has fields
/// of the same names. A field is converted by `Into`, or by the function named after `=>`.
/// Fields that came later are named after `without`, and get their defaults.
macro_rules! stored_struct {
    ($stored:ident => $today:ident { $($field:ident: $type:ty $(=> $convert:expr)?,)* }
        $(without $($later_field:ident),+)?) => {
        #[derive(serde::Deserialize)]
        pub struct $stored {
            $($field: $type,)*
        }

        impl From<$stored> for $today {
            fn from(stored: $stored) -> $today {
                $today {
                    $($field: stored_struct!(@convert stored.$field $(, $convert)?),)*
                    $($($later_field: Default::default(),)+)?
                }
            }
        }
    };
    (@convert $value:expr) => { $value.into() };
    (@convert $value:expr, $convert:expr) => { $convert($value) };
}

/// Defines an enum without data as format 1 stored it, with its conversion to an enum of today that
/// has variants of the same names.
macro_rules! stored_enum {
    ($stored:ident => $today:ident { $($variant:ident,)* }) => {
        #[derive(serde::Deserialize)]
        pub enum $stored {
            $($variant,)*
        }

        impl From<$stored> for $today {
            fn from(stored: $stored) -> $today {
                match stored {
                    $($stored::$variant => $today::$variant,)*
                }
            }
        }
    };
}

pub(super) use stored_enum;
pub(super) use stored_struct;

/// Converts a value that may be absent.
pub fn optional<Stored: Into<Today>, Today>(value: Option<Stored>) -> Option<Today> {
    value.map(Into::into)
}
