//! Whatever helm installs and kubectl applies, sower delivers, with the same result.

mod applying;
mod connecting;
mod health;
mod merging;
mod real;
mod rendering;
mod small;
mod steps;
