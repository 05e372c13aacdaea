// What overlays look like between hosts. Agents build it, and the control plane's advice names it.

export const VXLAN_PORT = 4789;
export const WIREGUARD_PORT = 4790;

/** In bytes. */
export const VXLAN_OVERHEAD = 50;
export const WIREGUARD_OVERHEAD = 60;
/** IPv6's header is this much longer than IPv4's. */
export const IPV6_OVERHEAD = 20;
