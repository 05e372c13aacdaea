import ipaddr from 'ipaddr.js';

const range = (cidr: string): [ipaddr.IPv6, number] => ipaddr.IPv6.parseCIDR(cidr);

/** Mapped, compatible, translated and NAT64 addresses, whose last 32 bits are an IPv4 address. */
const WRAPS_IPV4 = ['::ffff:0:0/96', '::/96', '::ffff:0:0:0/96', '64:ff9b::/96'].map(range);
/** What EC2 serves on link-local addresses over IPv4, it serves here over IPv6. */
const EC2_SERVICES = range('fd00:ec2::/32');

/** Whether an address leads to this machine, or to what only this machine should reach, such as its metadata. */
export function isInward(text: string): boolean {
  const address = ipaddr.parse(text.replace(/%.*/, ''));
  if (['loopback', 'linkLocal', 'unspecified'].includes(address.range())) return true;
  if (!(address instanceof ipaddr.IPv6)) return false;
  if (address.match(EC2_SERVICES)) return true;
  return WRAPS_IPV4.some((wrapper) => address.match(wrapper)) && isInward(address.toByteArray().slice(12).join('.'));
}
