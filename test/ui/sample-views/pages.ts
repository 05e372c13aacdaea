import { h } from 'preact';
import { useRead } from '../../../ui/api/queries.ts';
import { PAGES } from '../../../ui/app/pages.ts';
import { lazy } from '../../../ui/components/lazy.ts';
import { Loaded } from '../../../ui/components/loaded.tsx';

// The plainest views that poll and that load late, for tests of what the shell does around any view.

const Polling = () => [
  h('h1', null, 'Sample'),
  h('a', { href: '/ui/sample/late' }, 'Late'),
  h(Loaded, { query: useRead('/nodes') }, (nodes) => h('p', null, `${nodes.length} nodes`)),
];

PAGES.push(
  { path: '/ui/sample/polling', view: Polling },
  { path: '/ui/sample/late', view: lazy(() => import('./late.ts').then(({ Late }) => Late)) },
);
