//! Seeded random operations, against independent models.
