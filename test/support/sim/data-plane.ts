import type { DataPlane, NodeNetworks, PeerPath } from '../../../agent/network/data-plane.ts';
import { FakeProber } from './prober.ts';

export const publicKeyOf = (number: number): string => Buffer.alloc(32, number).toString('base64');

/** A host that only remembers what it was last told to be. */
export class FakeDataPlane implements DataPlane {
  state: NodeNetworks | undefined;
  readonly busy = new Set<string>();
  /** The addresses to which connections are being opened. */
  calls: string[] = [];
  /** Those to which a node is still balancing. */
  balanced: string[] = [];
  readonly peerPaths = new Map<string, PeerPath>();
  readonly problems = new Map<string, string>();
  readonly prober = new FakeProber(this);

  describe = async () => ({ Overlay: true, Encryption: true, PublicKey: publicKeyOf(1) });
  onDescriptionChange = () => {};
  onUnknownNode = () => {};
  isBusy = async (id: string) => this.busy.has(id);
  called = async () => ({ direct: this.calls, balanced: this.balanced });
  paths = async () => this.peerPaths;

  /** As `docker network prune` does. */
  prune = () => {};

  watch(listener: () => void) {
    this.prune = () => {
      this.state = undefined;
      listener();
    };
  }

  async apply(state: NodeNetworks) {
    this.state = structuredClone(state);
    return new Map(this.problems);
  }

  get networks() {
    return (this.state?.views ?? []).map(({ name }) => name).sort();
  }

  get endpoints() {
    return (this.state?.views ?? []).flatMap(({ services }) => services).flatMap(({ endpoints }) => endpoints);
  }
}
