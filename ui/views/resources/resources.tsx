import type { VNode } from 'preact';
import type { NetworkReply, NodeReply, SecretReply, VolumeReply } from '../../../core/engine/replies.ts';
import type { ResourceSummary } from '../../../core/protocol/summaries/resources.ts';
import { path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Badge } from '../../components/badge.tsx';
import { pairsOf } from '../../components/labels.tsx';
import { Failure } from '../../components/loaded.tsx';
import { Card } from '../../components/page.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { ResourceList, ResourcePage } from './parts.tsx';
import { Paths } from './paths.tsx';

const DRIVER: Column<ResourceSummary> = { title: 'Driver', cell: ({ Driver }) => Driver };
const SUBNET: Column<ResourceSummary> = { title: 'Subnet', cell: ({ Subnet }) => Subnet && <code>{Subnet}</code> };

const yesOrNo = (isSo: boolean | undefined): string => (isSo ? 'Yes' : 'No');

export const Networks = (): VNode => <ResourceList kind="network" columns={[DRIVER, SUBNET]} />;
export const Volumes = (): VNode => <ResourceList kind="volume" columns={[DRIVER]} />;
export const Secrets = (): VNode => <ResourceList kind="secret" />;
export const Configs = (): VNode => <ResourceList kind="config" />;

export const Network = (): VNode => (
  <ResourcePage<NetworkReply>
    kind="network"
    loss="Its subnet is given up."
    labelsOf={({ Labels }) => Labels}
    factsOf={({ IPAM, Internal, Attachable, Ingress, Options }) => [
      ['Subnet', IPAM.Config[0]?.Subnet],
      ['Gateway', IPAM.Config[0]?.Gateway],
      ['Internal', yesOrNo(Internal)],
      ['Attachable', yesOrNo(Attachable)],
      ['Ingress', yesOrNo(Ingress)],
      ['Options', pairsOf(Options)],
    ]}
  >
    {({ Id, Driver }) => Driver === 'overlay' && <Paths key={Id} networkId={Id} />}
  </ResourcePage>
);

function NodeLink({ id }: { id: string }): VNode {
  const node = useRead<NodeReply>(path`/nodes/${id}`, false);
  return <a href={path`/ui/nodes/${id}`}>{node.data?.Description?.Hostname ?? id}</a>;
}

export const Volume = (): VNode => (
  <ResourcePage<VolumeReply>
    kind="volume"
    loss="Its driver deletes all the data on it."
    labelsOf={({ Labels }) => Labels}
    factsOf={({ Status, ClusterVolume: { Spec, Info } }) => [
      [
        'State',
        Status?.Deleting && (
          <Badge key="state" tone="busy">
            Being deleted
          </Badge>
        ),
      ],
      ['Availability', Spec.Availability],
      ['Scope', Spec.AccessMode?.Scope],
      ['Sharing', Spec.AccessMode?.Sharing],
      ['Group', Spec.Group],
      ["Driver's ID", Info?.VolumeID],
    ]}
  >
    {({ Status, ClusterVolume: { PublishStatus = [] } }) => (
      <Card title="Nodes">
        {Status?.Error && <Failure error={new Error(Status.Error)} />}
        <Table
          label="Nodes"
          rows={PublishStatus}
          keyOf={({ NodeID }) => NodeID}
          empty="No node has this volume now."
          columns={[
            { title: 'Node', cell: ({ NodeID }) => <NodeLink id={NodeID} /> },
            {
              title: 'State',
              cell: ({ State }) => <Badge tone={State === 'published' ? 'good' : 'busy'}>{State}</Badge>,
            },
          ]}
        />
      </Card>
    )}
  </ResourcePage>
);

const FILE = {
  labelsOf: ({ Spec }: SecretReply) => Spec.Labels,
  factsOf: ({ Spec }: SecretReply): [string, string][] => [['Template', yesOrNo(Boolean(Spec.Templating))]],
};

export const Secret = (): VNode => (
  <ResourcePage<SecretReply> kind="secret" loss="Its value is deleted." {...FILE}>
    {() => <p class="muted">A secret's value is never shown. Only the tasks that use it are given it.</p>}
  </ResourcePage>
);

const textOf = (base64: string): string =>
  new TextDecoder().decode(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));

export const Config = (): VNode => (
  <ResourcePage<SecretReply> kind="config" loss="Its content is deleted." {...FILE}>
    {({ Spec }) => (
      <Card title="Content">
        <pre>{textOf(Spec.Data ?? '')}</pre>
      </Card>
    )}
  </ResourcePage>
);
