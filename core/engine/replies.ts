import type { ContainerSpec } from './container-spec.ts';
import type { NodeDescription, NodeSpec } from './node.ts';
import type { GenericResource } from './scalars.ts';
import type { PortConfig, ServiceSpec, TaskTemplate } from './service-spec.ts';
import type { TaskState } from './task-state.ts';
import type { ClusterVolumeSpec } from './volume.ts';

// What the API answers. `test/types/engine-api.ts` holds these to Docker's own description of the Engine API.

type TextMap = Record<string, string>;
type Driver = { Name?: string; Options?: TextMap };

/** Any status from 400 up. */
export interface ErrorReply {
  message: string;
  /** Starling's own, for agents. */
  code?: string;
}

export interface Meta {
  ID: string;
  Version: { Index: number };
  CreatedAt: string;
  UpdatedAt: string;
}

export interface TlsInfo {
  TrustRoot: string;
  CertIssuerSubject: null;
  CertIssuerPublicKey: null;
}

export interface ClusterReply extends Meta {
  Spec: {
    Name: string;
    Labels: TextMap;
    Orchestration: { TaskHistoryRetentionLimit: number };
    Dispatcher: { HeartbeatPeriod: number };
    Raft: Record<
      'SnapshotInterval' | 'KeepOldSnapshots' | 'LogEntriesForSlowFollowers' | `${'Election' | 'Heartbeat'}Tick`,
      number
    >;
    CAConfig: { NodeCertExpiry: number };
    TaskDefaults: { LogDriver?: Driver };
    EncryptionConfig: { AutoLockManagers: boolean };
  };
  TLSInfo: TlsInfo;
  RootRotationInProgress: boolean;
  DefaultAddrPool: string[];
  SubnetSize: number;
  DataPathPort: number;
}

export interface SwarmReply extends ClusterReply {
  /** Empty for a caller who may not see them. */
  JoinTokens: { Worker: string; Manager: string };
}

export interface VersionReply {
  Platform: { Name: string };
  Version: string;
  ApiVersion: string;
  MinAPIVersion: string;
  Os: string;
  Arch: string;
  Components: { Name: string; Version: string; Details: TextMap }[];
}

/** The fields that say something of a cluster. An engine's others are sent too, empty. */
export interface InfoReply {
  ID: string;
  Name: string;
  ServerVersion: string;
  OperatingSystem: string;
  OSType: string;
  Architecture: string;
  NCPU: number;
  MemTotal: number;
  Warnings: string[] | null;
  SystemTime: string;
  IndexServerAddress: string;
  Swarm: {
    NodeID: string;
    NodeAddr: string;
    LocalNodeState: 'active';
    ControlAvailable: boolean;
    Error: string;
    RemoteManagers: { NodeID: string; Addr: string }[];
    Nodes: number;
    Managers: number;
    Cluster: ClusterReply;
  };
}

export interface NodeReply extends Meta {
  /** Starling's own. The ID that its host had in an imported Swarm. */
  SwarmID?: string;
  Spec: NodeSpec;
  Description: Omit<NodeDescription, 'Engine'> & { Engine: Partial<NodeDescription['Engine']>; TLSInfo: TlsInfo };
  Status: { State: 'unknown' | 'down' | 'ready' | 'disconnected'; Message?: string; Addr?: string };
  ManagerStatus?: { Leader: boolean; Reachability: 'reachable' | 'unreachable'; Addr: string };
}

type NullWhereUnset<T> = { [Field in keyof T]: T[Field] | null };

/** Swarm shows some unset privileges as null. */
export type ShownTemplate = Omit<TaskTemplate, 'ContainerSpec'> & {
  ContainerSpec?: Omit<ContainerSpec, 'Privileges'> & { Privileges?: NullWhereUnset<ContainerSpec['Privileges']> };
};
export type ShownSpec = Omit<ServiceSpec, 'TaskTemplate'> & { TaskTemplate: ShownTemplate };

export interface ServiceReply extends Meta {
  Spec: ShownSpec;
  PreviousSpec?: ShownSpec;
  Endpoint: {
    Spec: NonNullable<ServiceSpec['EndpointSpec']>;
    Ports?: PortConfig[];
    VirtualIPs?: { NetworkID: string; Addr: string }[];
  };
  UpdateStatus?: {
    State: 'updating' | 'paused' | 'completed' | 'rollback_started' | 'rollback_paused' | 'rollback_completed';
    Message: string;
    StartedAt: string;
    CompletedAt?: string;
  };
  JobStatus?: { JobIteration: { Index: number }; LastExecution: string };
  /** Only in a list that was asked for with `status`. */
  ServiceStatus?: { RunningTasks: number; DesiredTasks?: number; CompletedTasks: number };
}

export interface ServiceUpdated {
  Warnings: string[] | null;
}

export interface ServiceCreated extends ServiceUpdated {
  ID: string;
}

export interface TaskReply extends Meta {
  Labels: TextMap;
  Spec: ShownTemplate;
  ServiceID: string;
  Slot?: number;
  NodeID?: string;
  Status: {
    Timestamp: string;
    State: TaskState;
    Message: string;
    Err?: string;
    ContainerStatus?: { ContainerID: string; PID: number; ExitCode: number };
    PortStatus: { Ports?: PortConfig[] };
    RestartCount?: number;
  };
  DesiredState: TaskState;
  NetworksAttachments?: NetworkAttachment[];
  GenericResources?: GenericResource[];
  Volumes: { ID: string; Source: string; Target: string }[] | null;
  JobIteration?: { Index: number };
}

interface IpamOptions {
  Driver: Driver;
  Configs?: { Subnet: string; Range?: string; Gateway?: string }[];
}

export interface NetworkAttachment {
  /** Of a network that is a node's own, only the ID, name and scope are known. */
  Network: Partial<Meta> & {
    ID: string;
    Spec: {
      Name: string;
      Labels: TextMap;
      Scope: 'swarm' | 'local';
      DriverConfiguration?: Driver;
      Internal?: boolean;
      Attachable?: boolean;
      Ingress?: boolean;
      IPAMOptions?: IpamOptions;
    };
    DriverState?: Driver;
    IPAMOptions?: IpamOptions;
  };
  Addresses?: string[];
}

/** What `verbose` adds to a network. */
export interface NetworkMembers {
  Peers: { Name: string; IP: string }[];
  Services: Record<
    string,
    {
      VIP: string;
      Ports: string[];
      LocalLBIndex: number;
      Tasks: { Name: string; EndpointID: string; EndpointIP: string; Info: TextMap }[];
    }
  >;
}

export interface NetworkReply extends Partial<NetworkMembers> {
  Name: string;
  Id: string;
  Created: string;
  Scope: 'swarm';
  Driver: string;
  EnableIPv4: boolean;
  EnableIPv6: boolean;
  IPAM: {
    Driver: string;
    Options: null;
    Config: { Subnet: string; IPRange?: string; Gateway?: string; AuxiliaryAddresses?: TextMap }[];
  };
  Internal: boolean;
  Attachable: boolean;
  Ingress: boolean;
  ConfigFrom: { Network: string };
  ConfigOnly: boolean;
  Containers: Record<string, never>;
  Options: TextMap;
  Labels: TextMap;
}

export interface NetworkCreated {
  Id: string;
  Warning: string;
}

export interface VolumeReply {
  Name: string;
  Driver: string;
  Mountpoint: string;
  CreatedAt: string;
  Labels: TextMap;
  Options: TextMap;
  Scope: 'global';
  Status?: { Error?: string; Deleting?: true };
  ClusterVolume: Meta & {
    Spec: ClusterVolumeSpec;
    Info?: {
      CapacityBytes?: number;
      VolumeContext: TextMap;
      VolumeID: string;
      AccessibleTopology?: { Segments?: TextMap }[];
    };
    PublishStatus: {
      NodeID: string;
      State: 'pending-publish' | 'published' | 'pending-node-unpublish' | 'pending-controller-unpublish';
      PublishContext?: TextMap;
    }[];
  };
}

export interface VolumeList {
  Volumes: VolumeReply[];
  Warnings: null;
}

/** A secret, or a config, which alone shows its `Data`. */
export interface SecretReply extends Meta {
  Spec: { Name: string; Labels: TextMap; Data?: string; Templating?: Driver };
}

export interface DistributionReply {
  Descriptor: { mediaType: string; digest: string; size: number };
  Platforms: { architecture: string; os: string; 'os.version'?: string; variant?: string }[];
}

/** Starling's own. */
export interface TokenReply {
  ID: string;
  Name: string;
  Role: 'admin' | 'deployer' | 'viewer' | 'read-only';
  CreatedAt: string;
  /** Absent from a token for the whole cluster. */
  Stacks?: string[];
  /** The networks shared with it: each by name, or by ID once it has been removed. */
  Networks?: string[];
  ExpiresAt?: string;
  /** Up to five minutes behind. */
  LastUsedAt?: string;
}

export interface WhoamiReply extends Pick<TokenReply, 'Name' | 'Stacks' | 'Networks' | 'ExpiresAt'> {
  Role: 'admin' | 'deployer' | 'viewer' | 'manager';
  Actions: string[];
}

export interface TokenCreated extends TokenReply {
  /** Shown this once. */
  Token: string;
}
