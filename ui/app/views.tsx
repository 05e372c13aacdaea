import { Component, type ComponentChildren, type VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { ErrorBoundary } from 'preact-iso/lazy';
import { Route, Router, useLocation } from 'preact-iso/router';
import { Empty, Failure } from '../components/loaded.tsx';
import { Page } from '../components/page.tsx';
import { PAGES } from './pages.ts';

const NotFound = (): VNode => (
  <Page title="No such page">
    <Empty>
      Go to <a href="/ui/">the overview</a>.
    </Empty>
  </Page>
);

const Broken = ({ error }: { error: Error }): VNode => (
  <Page title="This view did not load">
    <p>The control plane may have been upgraded since this page was opened, or be out of reach.</p>
    <Failure error={new Error(error.message)} />
    <p>
      <button type="button" class="primary" onClick={() => location.reload()}>
        Reload
      </button>
    </p>
  </Page>
);

/** Keeps a view's failure to that view. */
class Fence extends Component<{ path: string; children: ComponentChildren }, { error?: Error; path?: string }> {
  override componentDidCatch(error: Error): void {
    reportError(error);
    this.setState({ error, path: this.props.path });
  }

  render(): ComponentChildren {
    const { error, path } = this.state;
    return error && path === this.props.path ? <Broken error={error} /> : this.props.children;
  }
}

/** The view that the address names. */
export function Views(): VNode {
  const { path } = useLocation();
  const shown = useRef(path);
  // As after a page load, the keyboard and a screen reader carry on from the top of what is new.
  useEffect(() => {
    if (shown.current !== path) document.getElementById('content')?.focus({ preventScroll: true });
    shown.current = path;
  }, [path]);
  return (
    <Fence path={path}>
      <ErrorBoundary>
        <Router>
          {[
            ...PAGES.map(({ path, view }) => <Route key={path} path={path} component={view} />),
            <Route key="other" default component={NotFound} />,
          ]}
        </Router>
      </ErrorBoundary>
    </Fence>
  );
}
