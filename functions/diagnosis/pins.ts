import type { Problem } from '../../core/protocol/diagnosis.ts';
import { isGlobal, modeOf } from '../services/mode.ts';
import { HELD, nodeOf } from '../services/pins.ts';
import type { ServiceState } from './state.ts';

const HOSTS_NAMED = 5;

export const pinFix = (service: string): string =>
  `Bring that host in with \`starling host add --from-swarm\`, or see \`starling why HOST\` if it has joined. If the data is on another, run \`starling pin add ${service} HOST\`. ` +
  `To start without the data, run \`starling pin rm ${service}\`.`;

export const holdFix = (service: string): string =>
  `Stop it in Swarm, wait until its tasks there have ended, and run \`starling pin lift ${service}\`.`;

/** A global service has no task on a host that has yet to join, so no task can say this. */
export function ofPins({ service: { pins, spec }, nodes }: ServiceState): Problem[] {
  if (!pins || !isGlobal(modeOf(spec))) return [];
  if (pins.Held) {
    return [{ Kind: 'unplaced', Severity: 'error', Cause: `The service is ${HELD}.`, Fix: holdFix(spec.Name ?? '') }];
  }
  const absent = pins.Homes.filter((home) => !nodeOf(home, nodes)).map(({ Hostname }) => Hostname);
  if (absent.length === 0 && pins.Homes.length > 0) return [];
  const which =
    absent.length > 0 ? `These have not joined: ${absent.slice(0, HOSTS_NAMED).join(', ')}` : 'None is known';
  const Cause = `The service runs only on the hosts that hold its data. ${which}.`;
  const Severity = absent.length < pins.Homes.length ? 'notice' : 'error';
  return [{ Kind: 'unplaced', Severity, Cause, Fix: pinFix(spec.Name ?? '') }];
}
