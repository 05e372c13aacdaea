import { z } from 'zod';
import type { Item } from '../../core/protocol/imports.ts';
import { unique } from '../../core/util/collections.ts';
import { contains, prefixOf, spanOf } from '../../functions/networks/subnets.ts';
import type { Snapshot, SwarmNetwork } from '../swarm/snapshot.ts';
import type { Candidate } from './candidate.ts';

/** Swarm adds this to every overlay. */
const VNI_OPTION = 'com.docker.network.driver.overlay.vxlanid_list';

const isSubnet = (text: string | undefined): text is string => z.cidrv4().safeParse(text).success;
const subnetsOf = ({ IPAM }: SwarmNetwork): string[] =>
  (IPAM.Config ?? []).map(({ Subnet }) => Subnet).filter(isSubnet);

/** Swarm does not say who chose a subnet. One that its pool could have given is taken to be its own choice. */
function looksDrawn({ addressPool }: Snapshot, { IPAM: { Config = [] } }: SwarmNetwork): boolean {
  const [{ Subnet, IPRange } = {}, second] = Config;
  if (!Subnet) return true;
  if (!isSubnet(Subnet) || IPRange || second) return false;
  const span = spanOf(Subnet);
  return prefixOf(span) === addressPool.subnetSize && addressPool.ranges.some((range) => contains(spanOf(range), span));
}

/**
 * A subnet that the user chose is kept: no host is in both clusters, so the two networks never meet. A new one avoids
 * all of Swarm's. Either avoids the hosts' addresses and bridges, such as `docker_gwbridge`, which outlast the move.
 */
export function networkCandidate(snapshot: Snapshot, network: SwarmNetwork, keepSubnets: boolean): Candidate {
  const { Id, Name, Driver, EnableIPv6, IPAM, Internal, Attachable, Labels } = network;
  const { [VNI_OPTION]: _, ...Options } = network.Options ?? {};
  const isKept = keepSubnets || !looksDrawn(snapshot, network);
  const Avoid = unique([
    ...snapshot.networks.filter(({ Scope }) => !isKept || Scope !== 'swarm').flatMap(subnetsOf),
    ...snapshot.nodes.map(({ Status }) => `${Status.Addr}/32`).filter(isSubnet),
  ]);
  const Spec = {
    Driver,
    EnableIPv6,
    Internal,
    Attachable,
    Options,
    Labels,
    IPAM: { Driver: IPAM.Driver, Config: isKept ? IPAM.Config : [] },
  };
  const item: Item = { Kind: 'network', Name, From: Id, Spec, Avoid };
  const [subnet] = subnetsOf(network);
  return {
    item,
    needs: [],
    notes: isKept || !subnet ? [] : [`it gets a new subnet in place of ${subnet}; --keep-subnets keeps that`],
  };
}
