//! Drives the real binary against the testbed. `cargo xtask e2e` starts the testbed and runs these.

#![allow(clippy::unwrap_used, clippy::print_stdout)]

/// Makes two tests of each function that takes a site.
macro_rules! on_both_targets {
    ($($name:ident)*) => {$(
        mod $name {
            #[test]
            fn docker() {
                super::$name(&crate::docker::Docker);
            }

            #[test]
            fn kube() {
                super::$name(&crate::kube::Kube);
            }
        }
    )*};
}

mod chaos;
mod compose;
mod controller;
mod docker;
mod examples;
mod executors;
mod hands;
mod install;
mod kube;
mod link;
mod meddling;
mod packages;
mod programs;
mod proxy;
mod testbed;
mod tutorial;
mod upgrade;
