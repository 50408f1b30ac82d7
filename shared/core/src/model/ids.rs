//! The ids that functions take side by side, each with a type of its own so that they cannot be swapped.
//!
//! Like `Path` and `PathBuf`, each has a borrowed type and an owned one. Both dereference to `str`, and are stored and
//! printed as plain text. `new` does not check the text: an id that AWS would reject simply finds nothing.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use ref_cast::RefCast;
use serde::{Deserialize, Serialize};

macro_rules! id_type {
    ($(#[$doc:meta])* $borrowed:ident, $owned:ident) => {
        $(#[$doc])*
        #[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, RefCast)]
        #[repr(transparent)]
        #[serde(transparent)]
        pub struct $borrowed(str);

        #[doc = concat!("The owned form of [`", stringify!($borrowed), "`].")]
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $owned(String);

        impl $borrowed {
            pub fn new(text: &str) -> &Self {
                Self::ref_cast(text)
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl $owned {
            pub fn as_id(&self) -> &$borrowed {
                self
            }
        }

        impl Default for &$borrowed {
            fn default() -> Self {
                $borrowed::new("")
            }
        }

        impl Deref for $borrowed {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $owned {
            type Target = $borrowed;

            fn deref(&self) -> &$borrowed {
                $borrowed::new(&self.0)
            }
        }

        impl AsRef<str> for $borrowed {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $owned {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<$borrowed> for $owned {
            fn borrow(&self) -> &$borrowed {
                self
            }
        }

        impl ToOwned for $borrowed {
            type Owned = $owned;

            fn to_owned(&self) -> $owned {
                $owned(self.0.into())
            }
        }

        id_type!(@convert $owned: String, &str, &String, &$borrowed);
        id_type!(@convert String: $owned, &$owned, &$borrowed);
        id_type!(@print $borrowed, $owned);
        id_type!(@compare $owned: $borrowed, &$borrowed, str, &str, String);
        id_type!(@compare $borrowed: str, String);
        id_type!(@compare &$borrowed: String);
    };
    (@convert String: $($from:ty),+) => {$(
        impl From<$from> for String {
            fn from(id: $from) -> Self {
                id[..].into()
            }
        }
    )+};
    (@convert $owned:ty: $($from:ty),+) => {$(
        impl From<$from> for $owned {
            fn from(text: $from) -> Self {
                Self(text.into())
            }
        }
    )+};
    (@print $($id:ty),+) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self.as_str(), f)
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }
    )+};
    (@compare $id:ty: $($other:ty),+) => {$(
        impl PartialEq<$other> for $id {
            fn eq(&self, other: &$other) -> bool {
                self[..] == other[..]
            }
        }

        impl PartialEq<$id> for $other {
            fn eq(&self, other: &$id) -> bool {
                self[..] == other[..]
            }
        }
    )+};
}

id_type!(VpcId, VpcIdBuf);

id_type!(
    /// A cluster's name. It may come from a tag, and so need not be a name that EKS would accept.
    ClusterName,
    ClusterNameBuf
);

id_type!(
    /// A stack's id, which is its ARN. CloudFormation's calls accept a name in its place, so this is the stack's name
    /// where nothing gives the id.
    StackId,
    StackIdBuf
);
