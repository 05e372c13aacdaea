import './styles/tokens.css';
import './styles/base.css';
import './styles/shell.css';
import './styles/components.css';
import { QueryClientProvider } from '@tanstack/preact-query';
import { render } from 'preact';
import { LocationProvider } from 'preact-iso/router';
import { sessionKey } from './api/client.ts';
import { queryClient } from './api/queries.ts';
import { followLink, hasLink } from './api/sign-in.ts';
import { App } from './app/app.tsx';

const linkError = await followLink().then(
  () => undefined,
  (error: Error) => error,
);
// A link that is pasted into an open tab changes only the fragment.
addEventListener('hashchange', () => hasLink() && location.reload());
sessionKey.onChange(() => location.reload());

document.body.replaceChildren();
render(
  <QueryClientProvider client={queryClient}>
    <LocationProvider scope="/ui">
      <App linkError={linkError} />
    </LocationProvider>
  </QueryClientProvider>,
  document.body,
);
