//! The keys that an import keeps for itself.
