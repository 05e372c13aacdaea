import { z } from 'zod';
import { text, textMap } from '../../../core/engine/scalars.ts';
import { dial, type Engine, tolerate } from '../../engine/engine.ts';
import type { NetworkPlan } from './plan.ts';

export const ID_LABEL = 'starling.network.id';
/** What cannot be changed without making the network again. */
const SHAPE_LABEL = 'starling.network.shape';

const TIMEOUT_MS = 30_000;
const NOT_FOUND = 404;
/** From Docker 28, which with nftables offers no other way past its filter. Our own rules protect the network. */
const UNPROTECTED_API = 48;
export const GATEWAY_MODE = 'com.docker.network.bridge.gateway_mode_ipv4';
export const UNPROTECTED = 'nat-unprotected';

const Listed = z.array(z.object({ Id: text, Labels: textMap }));
const Info = z.object({ FirewallBackend: z.object({ Driver: text }).nullish() });
const Inspected = z.object({ Containers: z.record(text, z.unknown()).nullish() });

export interface EngineNetwork {
  engineId: string;
  id: string | undefined;
  shape: string | undefined;
}

export function isBuiltFrom({ id, shape }: EngineNetwork, plan: NetworkPlan): boolean {
  return id === plan.id && shape === shapeOf(plan);
}

function shapeOf({ subnet, gateway, engineRange = 'none' }: NetworkPlan): string {
  return `${subnet} gateway ${gateway} range ${engineRange}`;
}

/** The bridge networks that stand for overlays in the engine. They are known by their label. */
export class EngineNetworks {
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async list(): Promise<EngineNetwork[]> {
    const listed = Listed.parse(await this.#call('GET', '/networks', { query: { filters: { label: [ID_LABEL] } } }));
    return listed.map(({ Id, Labels }) => ({ engineId: Id, id: Labels[ID_LABEL], shape: Labels[SHAPE_LABEL] }));
  }

  async create(plan: NetworkPlan): Promise<void> {
    const isUnprotected = await this.#mustBeUnprotected(plan);
    const body = {
      Name: plan.engineName,
      CheckDuplicate: true,
      Driver: 'bridge',
      Internal: plan.internal,
      EnableIPv6: false,
      IPAM: { Config: [{ Subnet: plan.subnet, Gateway: plan.gateway, IPRange: plan.engineRange }] },
      Labels: { [ID_LABEL]: plan.id, [SHAPE_LABEL]: shapeOf(plan) },
      Options: {
        'com.docker.network.bridge.name': plan.bridge,
        'com.docker.network.driver.mtu': String(plan.mtu),
        // The engine's `default-network-opts` may say otherwise, which would cut an overlay's tasks off from each other.
        'com.docker.network.bridge.enable_icc': 'true',
        ...(isUnprotected && { [GATEWAY_MODE]: UNPROTECTED }),
      },
    };
    await this.#call('POST', '/networks/create', { body });
  }

  async isBusy({ engineId }: EngineNetwork): Promise<boolean> {
    const reply = await this.#call('GET', `/networks/${engineId}`).catch(tolerate(NOT_FOUND));
    return Object.keys(Inspected.parse(reply ?? {}).Containers ?? {}).length > 0;
  }

  /** Says whether it has gone. One that still has a container is left. */
  async remove(network: EngineNetwork): Promise<boolean> {
    try {
      await this.#engine.call((docker) => docker.getNetwork(network.engineId).remove(), { timeoutMs: TIMEOUT_MS });
    } catch (error) {
      // Engines differ in the status that they give for a busy network.
      if (await this.isBusy(network)) return false;
      tolerate(NOT_FOUND)(error);
    }
    return true;
  }

  /** A local port may lead to a task's address on any network with a way out. With iptables, our own rules let it by. */
  async #mustBeUnprotected({ ingress, internal }: NetworkPlan): Promise<boolean> {
    if (internal || (await this.#engine.api()) < UNPROTECTED_API) return false;
    return ingress || !!Info.parse(await this.#call('GET', '/info')).FirewallBackend?.Driver.startsWith('nftables');
  }

  #call(method: 'GET' | 'POST', path: string, parts: { query?: object; body?: object } = {}): Promise<unknown> {
    return this.#engine.call((docker, abortSignal) => dial(docker, { method, path, ...parts, abortSignal }), {
      timeoutMs: TIMEOUT_MS,
    });
  }
}
