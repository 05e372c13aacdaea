import {
  Activity,
  Boxes,
  Cable,
  Container,
  FileCog,
  Gauge,
  HardDrive,
  KeyRound,
  LayoutGrid,
  LockKeyhole,
  type LucideIcon,
  ScrollText,
  Server,
} from 'lucide-preact';
import type { ComponentType } from 'preact';
import { lazy } from '../components/lazy.ts';
import { Overview } from '../views/overview/overview.tsx';

interface Section {
  title: string;
  href: string;
  icon: LucideIcon;
  /** A token that may not take it does not see the section. */
  action: string;
}

export const NAVIGATION: { heading: string; sections: Section[] }[] = [
  {
    heading: 'Cluster',
    sections: [
      { title: 'Overview', href: '/ui/', icon: Gauge, action: 'cluster.read' },
      { title: 'Map', href: '/ui/map', icon: LayoutGrid, action: 'node.read' },
      { title: 'Nodes', href: '/ui/nodes', icon: Server, action: 'node.read' },
      { title: 'Events', href: '/ui/events', icon: Activity, action: 'events.read' },
    ],
  },
  {
    heading: 'Workloads',
    sections: [
      { title: 'Stacks', href: '/ui/stacks', icon: Boxes, action: 'stack.read' },
      { title: 'Services', href: '/ui/services', icon: Container, action: 'service.read' },
      { title: 'Networks', href: '/ui/networks', icon: Cable, action: 'network.read' },
      { title: 'Volumes', href: '/ui/volumes', icon: HardDrive, action: 'volume.read' },
      { title: 'Secrets', href: '/ui/secrets', icon: LockKeyhole, action: 'secret.read' },
      { title: 'Configs', href: '/ui/configs', icon: FileCog, action: 'config.read' },
    ],
  },
  {
    heading: 'Access',
    sections: [
      { title: 'Tokens', href: '/ui/tokens', icon: KeyRound, action: 'token.read' },
      { title: 'Audit', href: '/ui/audit', icon: ScrollText, action: 'audit.read' },
    ],
  },
];

/** A view reads its parameters with `useRoute`. */
export const PAGES: { path: string; view: ComponentType }[] = [
  { path: '/ui', view: Overview },
  { path: '/ui/map', view: lazy(async () => (await import('../views/map/map.tsx')).ClusterMap) },
  { path: '/ui/nodes', view: lazy(async () => (await import('../views/nodes/nodes.tsx')).Nodes) },
  { path: '/ui/nodes/:id', view: lazy(async () => (await import('../views/nodes/node.tsx')).NodePage) },
  { path: '/ui/networks', view: lazy(async () => (await import('../views/resources/resources.tsx')).Networks) },
  { path: '/ui/networks/:id', view: lazy(async () => (await import('../views/resources/resources.tsx')).Network) },
  { path: '/ui/volumes', view: lazy(async () => (await import('../views/resources/resources.tsx')).Volumes) },
  { path: '/ui/volumes/:id', view: lazy(async () => (await import('../views/resources/resources.tsx')).Volume) },
  { path: '/ui/secrets', view: lazy(async () => (await import('../views/resources/resources.tsx')).Secrets) },
  { path: '/ui/secrets/:id', view: lazy(async () => (await import('../views/resources/resources.tsx')).Secret) },
  { path: '/ui/configs', view: lazy(async () => (await import('../views/resources/resources.tsx')).Configs) },
  { path: '/ui/configs/:id', view: lazy(async () => (await import('../views/resources/resources.tsx')).Config) },
  { path: '/ui/events', view: lazy(async () => (await import('../views/events/events.tsx')).Events) },
  { path: '/ui/tokens', view: lazy(async () => (await import('../views/access/tokens.tsx')).Tokens) },
  { path: '/ui/audit', view: lazy(async () => (await import('../views/access/audit.tsx')).Audit) },
  { path: '/ui/stacks', view: lazy(async () => (await import('../views/stacks/list.tsx')).StacksPage) },
  { path: '/ui/stacks/:id/:tab?', view: lazy(async () => (await import('../views/stacks/stack.tsx')).StackPage) },
  {
    path: '/ui/stacks/:id/releases/:number',
    view: lazy(async () => (await import('../views/stacks/release.tsx')).ReleasePage),
  },
  { path: '/ui/services', view: lazy(async () => (await import('../views/services/list.tsx')).ServicesPage) },
  {
    path: '/ui/services/:id/:tab?',
    view: lazy(async () => (await import('../views/services/service.tsx')).ServicePage),
  },
  { path: '/ui/tasks/:id/:tab?', view: lazy(async () => (await import('../views/tasks/task.tsx')).TaskPage) },
];
