import { type Home, MAX_HOMES, type PinRequest, type Pins } from '../../core/protocol/imports.ts';
import { badRequest, failedPrecondition } from '../http/errors.ts';
import { expectedHostKey } from '../nodes/expected-hosts.ts';
import { findNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { isGlobal, modeOf } from '../services/mode.ts';
import { importedSlots } from '../services/pins.ts';
import type { Service } from '../services/records.ts';

/** A host that has yet to join is known by its ID in the Swarm. */
export async function findHome(context: ServicesContext, { Host, Slot }: PinRequest): Promise<Home> {
  const expected = (await context.store.get(expectedHostKey(Host)))?.value;
  if (expected && !expected.hasJoined) return { Slot, Node: expected.swarmId, Hostname: expected.hostname };
  const { id, swarmId = id, description } = await findNode(context, Host);
  return { Slot, Node: swarmId, Hostname: description.Hostname };
}

/** The service's pins with this one added, or put in the place of its slot's. */
export function withHome(service: Service, given: Home): Pins {
  const { pins, spec } = service;
  const home = { ...given, Slot: slotFor(service, given.Slot) };
  const others = (pins?.Homes ?? []).filter(({ Slot, Node }) =>
    home.Slot === undefined ? Node !== home.Node : Slot !== home.Slot,
  );
  if (others.length >= MAX_HOMES) throw badRequest(`service ${spec.Name} has ${MAX_HOMES} pins, which is the limit`);
  return { ...pins, Homes: [...others, home] };
}

const namesHosts = ({ Homes, OthersWait }: Pins): boolean => Homes.length > 0 || OthersWait === true;

/** A hold stays, since it guards against another danger. */
export function withoutHomes({ pins, spec: { Name } }: Service): Pins | undefined {
  if (!pins) throw failedPrecondition(`service ${Name} has no pins`);
  if (!pins.Held) return undefined;
  if (namesHosts(pins)) return { Homes: [], Held: true };
  throw failedPrecondition(`service ${Name} is only held; once Swarm has stopped it, run "starling pin lift ${Name}"`);
}

export function withoutHold({ pins, spec }: Service): Pins | undefined {
  if (!pins?.Held) throw failedPrecondition(`service ${spec.Name} is not held`);
  return namesHosts(pins) ? { ...pins, Held: undefined } : undefined;
}

function slotFor(service: Service, asked: number | undefined): number | undefined {
  const { Name, Mode } = service.spec;
  if (isGlobal(modeOf(service.spec))) {
    if (asked !== undefined) throw badRequest(`service ${Name} is global, and has no slots; leave --slot out`);
    return undefined;
  }
  if (asked !== undefined) return asked;
  if ((Mode?.Replicated?.Replicas ?? Mode?.ReplicatedJob?.TotalCompletions ?? 1) > 1) {
    throw badRequest(`service ${Name} has several slots; name one with --slot`);
  }
  return Mode?.ReplicatedJob ? 0 : (importedSlots(service)[0] ?? 1);
}
