//! The command line, and the files that it reads.

mod config_file;
mod layout_files;
mod migrate;
mod private_redis;
mod serve;
mod site;
mod structure;
