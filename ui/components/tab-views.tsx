import type { VNode } from 'preact';
import { useRoute } from 'preact-iso/router';
import { useMay } from '../api/session.ts';
import { Empty } from './loaded.tsx';
import { Tabs } from './page.tsx';

interface Tab {
  title: string;
  /** A token that may not take this action is not offered the tab. */
  needs?: string;
  view: VNode;
}

/** Shows the tab that the route's `tab` names in lower case. The first is at `base` itself. */
export function TabViews({ base, tabs }: { base: string; tabs: Tab[] }): VNode {
  const { tab } = useRoute().params;
  const may = useMay();
  const offered = tabs
    .filter(({ needs }) => !needs || may(needs))
    .map((each, at) => ({ ...each, href: at === 0 ? base : `${base}/${each.title.toLowerCase()}` }));
  const current = tab ? offered.find(({ title }) => title.toLowerCase() === tab) : offered[0];
  return (
    <>
      <Tabs tabs={offered} current={current?.title ?? ''} />
      {current?.view ?? <Empty>There is no such tab, or this token may not see it.</Empty>}
    </>
  );
}
