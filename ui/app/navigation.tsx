import { Bird, LogOut, Menu } from 'lucide-preact';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { useLocation } from 'preact-iso/router';
import type { WhoamiReply } from '../../core/engine/replies.ts';
import { useMay } from '../api/session.ts';
import { signOut } from '../api/sign-in.ts';
import { NAVIGATION } from './pages.ts';

const isWithin = (path: string, href: string): boolean => (href === '/ui/' ? path === '/ui' : path.startsWith(href));

export function Navigation({ session }: { session: WhoamiReply | undefined }): VNode {
  const { path } = useLocation();
  const may = useMay();
  const [isOpen, setOpen] = useState(false);
  useEffect(() => setOpen(false), [path]);
  const groups = NAVIGATION.map(({ heading, sections }) => ({
    heading,
    sections: sections.filter(({ action }) => may(action)),
  })).filter(({ sections }) => sections.length > 0);

  return (
    <header class="sidebar" data-open={isOpen}>
      <div class="brand">
        <a href="/ui/">
          <Bird /> Starling
        </a>
        <button type="button" class="quiet" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Menu /> Menu
        </button>
      </div>
      <nav aria-label="Sections">
        {groups.map(({ heading, sections }) => (
          <div key={heading}>
            <p class="eyebrow">{heading}</p>
            {sections.map(({ title, href, icon: Icon }) => (
              <a key={href} href={href} aria-current={isWithin(path, href) ? 'page' : undefined}>
                <Icon /> {title}
              </a>
            ))}
          </div>
        ))}
        {session && (
          <div class="identity">
            <p>
              {session.Name}{' '}
              <span class="muted">
                {session.Role}
                {session.Stacks && ` of ${session.Stacks.join(', ')}`}
              </span>
            </p>
            <button type="button" class="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
              <LogOut />
            </button>
          </div>
        )}
      </nav>
    </header>
  );
}
