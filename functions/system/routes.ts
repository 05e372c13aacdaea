import type { InfoReply, VersionReply } from '../../core/engine/replies.ts';
import { sum } from '../../core/util/collections.ts';
import { API_VERSION, MIN_API_VERSION, VERSION } from '../../core/util/version.ts';
import { clusterView } from '../cluster/routes.ts';
import { warningsOf } from '../cluster/swarm-spec.ts';
import { commonRoute, type Route } from '../http/route.ts';
import { timeOf } from '../http/views.ts';
import type { NodesContext } from '../nodes/context.ts';
import { managerAddress } from '../nodes/routes.ts';

/** These are each node's own affair, but an older CLI prints a warning for every one that is not true. */
const KERNEL_FEATURES = {
  MemoryLimit: true,
  SwapLimit: true,
  KernelMemory: true,
  KernelMemoryTCP: true,
  OomKillDisable: true,
  CpuCfsQuota: true,
  CpuCfsPeriod: true,
  CPUShares: true,
  CPUSet: true,
  PidsLimit: true,
  IPv4Forwarding: true,
  BridgeNfIptables: true,
  BridgeNfIp6tables: true,
};

/** An engine always sends these. The control plane runs no container, so they are all empty. */
const NO_ENGINE = {
  Containers: 0,
  ContainersRunning: 0,
  ContainersPaused: 0,
  ContainersStopped: 0,
  Images: 0,
  Driver: '',
  DriverStatus: [],
  Plugins: { Volume: [], Network: [], Authorization: [], Log: [] },
  Debug: false,
  NFd: 0,
  NGoroutines: 0,
  NEventsListener: 0,
  LoggingDriver: '',
  CgroupDriver: '',
  CgroupVersion: '',
  KernelVersion: '',
  OSVersion: '',
  RegistryConfig: { InsecureRegistryCIDRs: [], IndexConfigs: {}, Mirrors: [] },
  GenericResources: [],
  DockerRootDir: '',
  HttpProxy: '',
  HttpsProxy: '',
  NoProxy: '',
  Labels: [],
  ExperimentalBuild: false,
  Runtimes: {},
  DefaultRuntime: '',
  LiveRestoreEnabled: false,
  Isolation: '',
  InitBinary: '',
  ContainerdCommit: { ID: '', Expected: '' },
  RuncCommit: { ID: '', Expected: '' },
  InitCommit: { ID: '', Expected: '' },
  SecurityOptions: [],
  CDISpecDirs: [],
};

const NO_GO_BUILD = { GitCommit: '', GoVersion: '', KernelVersion: '', BuildTime: '' };

export function systemRoutes({ cluster, fleet, clock, settings }: NodesContext): Route[] {
  const platform = { Os: 'linux', Arch: process.arch === 'x64' ? 'amd64' : process.arch };
  const versions = { ApiVersion: API_VERSION, MinAPIVersion: MIN_API_VERSION };

  return [
    commonRoute('GET', '/_ping', 'ping', (c) =>
      c.text('OK', 200, { 'Cache-Control': 'no-cache, no-store, must-revalidate' }),
    ),
    commonRoute('GET', '/version', 'cluster.read', (c) =>
      c.json({
        Platform: { Name: 'Starling' },
        Version: VERSION,
        ...versions,
        ...platform,
        ...NO_GO_BUILD,
        Components: [
          {
            Name: 'Engine',
            Version: VERSION,
            Details: { ...versions, ...platform, ...NO_GO_BUILD, Experimental: 'false' },
          },
        ],
      } satisfies VersionReply),
    ),
    commonRoute('GET', '/info', 'cluster.read', async (c) => {
      const [{ value: record }, known] = await Promise.all([cluster.read(), fleet.nodes()]);
      const nodes = [...known.values()];
      const managers = nodes.filter(({ spec }) => spec.Role === 'manager').sort((a, b) => a.createdAt - b.createdAt);
      return c.json({
        ID: record.id,
        Name: 'starling',
        ServerVersion: VERSION,
        OperatingSystem: `Starling (${settings.backend})`,
        OSType: 'linux',
        Architecture: platform.Arch,
        NCPU: Math.round(sum(nodes, ({ description }) => description.Resources.NanoCPUs ?? 0) / 1e9),
        MemTotal: sum(nodes, ({ description }) => description.Resources.MemoryBytes ?? 0),
        ...KERNEL_FEATURES,
        ...NO_ENGINE,
        Warnings: warningsOf(record),
        SystemTime: timeOf(clock.now()),
        // The CLI asks the daemon which registry an image with no host belongs to, to find its login.
        IndexServerAddress: 'https://index.docker.io/v1/',
        Swarm: {
          // The CLI's `self`. With no manager to play that part, the control plane stands in.
          NodeID: managers[0]?.id ?? record.id,
          NodeAddr: managers[0]?.address ?? '',
          LocalNodeState: 'active',
          ControlAvailable: true,
          Error: '',
          RemoteManagers: managers.map((node) => ({ NodeID: node.id, Addr: managerAddress(node) })),
          Nodes: nodes.length,
          Managers: managers.length,
          Cluster: clusterView(record, settings),
        },
      } satisfies InfoReply);
    }),
  ];
}
