import { Bird } from 'lucide-preact';
import type { VNode } from 'preact';
import { Failure } from '../components/loaded.tsx';
import { Page } from '../components/page.tsx';
import { DemoMark, IS_DEMO } from './demo-mark.tsx';

export const SignedOut = ({ reason }: { reason: Error | undefined }): VNode => (
  <main class="signed-out">
    <p class="brand-mark">
      <Bird /> Starling
    </p>
    <DemoMark />
    <Page title="Sign in">
      {reason && <Failure error={reason} />}
      {IS_DEMO ? (
        <p>Press Enter in the terminal that runs the demo. It prints a link that signs you in.</p>
      ) : (
        <>
          <p>Run this where you use the cluster. It opens the dashboard with your token's rights.</p>
          <pre>starling ui</pre>
        </>
      )}
    </Page>
  </main>
);
