//! Installs on many nodes. The ignored tests start a real `sshd` on loopback addresses, and need root.

mod faults;
mod fixture;
mod health;
mod installs;
mod interrupts;
mod inventories;
mod inventory_sources;
mod limits;
mod node_program;
mod repositories;
mod rolling;
mod rollouts;
mod safety;
mod transport;
