// The browser loads this file, so it imports nothing.

/** Carries the page's half of a session's secret. The cookie, which holds the other half, counts only beside it. */
export const DASHBOARD_HEADER = 'Starling-Dashboard';

export const LINKS_PATH = '/starling/sign-in-links';
export const SESSION_PATH = '/starling/session';

/** The name of a link's code in its fragment, which a browser sends to no server. */
export const CODE_PARAMETER = 'sign-in';

export interface SignInLink {
  /** Follows the control plane's address. */
  Path: string;
  ExpiresInSeconds: number;
  /** The SHA-256 of the server's certificate, if the cluster's own authority issued it. */
  Fingerprint?: string;
}

export interface SessionOpened {
  /** The value for `DASHBOARD_HEADER`. */
  Key: string;
}
