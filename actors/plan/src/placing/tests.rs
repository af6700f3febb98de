//! Placements and strategies.
