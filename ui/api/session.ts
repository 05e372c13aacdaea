import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { WhoamiReply } from '../../core/engine/replies.ts';

export const SessionContext = createContext<WhoamiReply | undefined>(undefined);

/** Whether the token may take an action, by the server's own list. */
export function useMay(): (action: string) => boolean {
  const session = useContext(SessionContext);
  return (action) => session?.Actions.includes(action) ?? false;
}
