//! State to and from files.
