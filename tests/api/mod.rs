//! What callers see, route by route.
