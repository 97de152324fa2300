//! The networks that steps and declared trees may not reach.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

#[derive(Clone)]
pub struct DenyList(Arc<[IpNet]>);

#[derive(Debug, thiserror::Error)]
#[error("the address is in the denied network {0} (steps.deny_networks)")]
pub struct Denied(IpNet);

impl DenyList {
    pub fn new(networks: &[IpNet]) -> Self {
        Self(networks.into())
    }

    pub fn check(&self, address: IpAddr) -> Result<(), Denied> {
        // An IPv4 address can be written as IPv6, also for a NAT64 gateway, and the unspecified address is loopback.
        let reached = match address.to_canonical() {
            IpAddr::V4(address) if address.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(address) if address.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
            IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
                std::net::Ipv4Addr::from_bits(address.to_bits() as u32).into()
            }
            address => address,
        };
        let network = self.0.iter().find(|network| network.contains(&address) || network.contains(&reached));
        network.map_or(Ok(()), |network| Err(Denied(*network)))
    }
}
