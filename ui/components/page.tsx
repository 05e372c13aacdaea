import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';

interface PageProps {
  title: string;
  /** The list that the object is in. */
  parent?: { title: string; href: string };
  /** Shown beside the title. */
  state?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, parent, state, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Starling`;
  }, [title]);
  return (
    <div class="page">
      <div class="page-head">
        <div>
          {parent && (
            <a class="eyebrow" href={parent.href}>
              {parent.title}
            </a>
          )}
          <div class="row">
            <h1>{title}</h1>
            {state}
          </div>
        </div>
        <div class="row">{actions}</div>
      </div>
      {children}
    </div>
  );
}

export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section class="card">
      <div class="card-head">
        <h2>{props.title}</h2>
        {props.aside}
      </div>
      {props.children}
    </section>
  );
}

/** Terms and their values. One with no value is left out. */
export function Facts({ facts }: { facts: [term: string, value: ComponentChildren][] }): VNode {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value || value === 0)
        .map(([term, value]) => (
          <div key={term}>
            <dt>{term}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function Tabs({ tabs, current }: { tabs: { title: string; href: string }[]; current: string }): VNode {
  return (
    <nav class="tabs" aria-label="Views of this object">
      {tabs.map(({ title, href }) => (
        <a key={href} href={href} aria-current={title === current ? 'page' : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}
