import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useRef, useState } from 'preact/hooks';
import { useWrite } from '../api/queries.ts';
import { useMay } from '../api/session.ts';
import { Failure } from './loaded.tsx';

interface ActionProps<Reply> {
  /** The button is shown only to a token that may take this action. */
  needs: string;
  label: string;
  /** Names the object. */
  title: string;
  isDestructive?: boolean;
  /** The one that was current when the dialog opened is used, so it sends the version that the user saw. */
  submit: (form: FormData) => Promise<Reply>;
  /** Keeps the dialog open on the reply. */
  result?: (reply: Reply) => ComponentChildren;
  /** Words and fields. Give a field a `name` and a `defaultValue`. */
  children?: ComponentChildren;
}

/** A button that asks before it changes anything. */
export function Action<Reply>(props: ActionProps<Reply>): VNode | null {
  const [opened, setOpened] = useState<ActionProps<Reply>>();
  if (!useMay()(props.needs)) return null;
  return (
    <>
      <button type="button" class={props.isDestructive ? 'danger' : undefined} onClick={() => setOpened(props)}>
        {props.label}
      </button>
      {opened && <ActionDialog {...opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}

function ActionDialog<Reply>(props: ActionProps<Reply> & { onClose: () => void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const write = useWrite(props.submit);
  const close = (): void => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  const result = write.isSuccess && props.result?.(write.data);

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={props.onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          write.mutate(new FormData(event.currentTarget), { onSuccess: (reply) => props.result?.(reply) || close() });
        }}
      >
        <h2 id={titleId}>{props.title}</h2>
        {result || props.children}
        {write.error && <Failure error={write.error} />}
        <div class="row end">
          <button type="button" onClick={close}>
            {result ? 'Close' : 'Cancel'}
          </button>
          {!result && (
            <button type="submit" class={props.isDestructive ? 'primary danger' : 'primary'} disabled={write.isPending}>
              {props.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
