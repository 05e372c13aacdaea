import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useLocation } from 'preact-iso/router';
import type { WhoamiReply } from '../../core/engine/replies.ts';
import { isSignedOut, sessionKey } from '../api/client.ts';
import { useRead, WHOAMI } from '../api/queries.ts';
import { SessionContext } from '../api/session.ts';
import { Failure, Loaded } from '../components/loaded.tsx';
import { DemoMark } from './demo-mark.tsx';
import { Navigation } from './navigation.tsx';
import { OutageBanner } from './outage-banner.tsx';
import { SignedOut } from './signed-out.tsx';
import { Views } from './views.tsx';

const SESSION_CHECK_MS = 60_000;
const FIRST_CHECK_MS = 3000;

/** `linkError` is why the link that the page was opened with did not work. */
export const App = ({ linkError }: { linkError: Error | undefined }): VNode =>
  sessionKey.read() === null ? <SignedOut reason={linkError} /> : <SignedIn linkError={linkError} />;

function SignedIn({ linkError }: { linkError: Error | undefined }): VNode {
  const session = useRead<WhoamiReply>(WHOAMI, (known) => (known ? SESSION_CHECK_MS : FIRST_CHECK_MS));
  const { path } = useLocation();
  const [firstPath] = useState(path);
  if (isSignedOut(session.error)) return <SignedOut reason={linkError ?? session.error} />;
  return (
    <SessionContext.Provider value={session.data}>
      <a class="skip" href="#content">
        Skip to the content
      </a>
      <Navigation session={session.data} />
      <main id="content" tabIndex={-1}>
        <DemoMark />
        <OutageBanner />
        {linkError && session.data && path === firstPath && (
          <Failure error={new Error(`${linkError.message} You are still signed in as ${session.data.Name}.`)} />
        )}
        <Loaded query={session}>{() => <Views />}</Loaded>
      </main>
    </SessionContext.Provider>
  );
}
