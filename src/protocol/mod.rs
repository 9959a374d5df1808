//! What the CLI and a recorder say to each other: a plan goes in, and events come out.

mod flag;
mod flag_lines;
mod messages;
mod site;

pub use self::flag::{Flag, Flags};
pub use self::flag_lines::Release;
pub use self::messages::*;
pub use self::site::Site;
use crate::base::Seed;
