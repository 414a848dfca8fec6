//! Lost replies, outages, failovers and overload.
