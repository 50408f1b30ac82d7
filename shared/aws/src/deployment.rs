//! The deployed janitor, as the command line sees it.
