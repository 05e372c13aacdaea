import { CircleCheck, TriangleAlert } from 'lucide-preact';
import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import type { ServiceSummary } from '../../../core/protocol/summaries/services.ts';
import { call, path, withQuery } from '../../api/client.ts';
import { Action } from '../../components/action.tsx';
import { LabelFields, labelsIn } from '../../components/labels.tsx';
import { differences } from './differences.ts';
import { Changes } from './parts.tsx';
import { changeImage, restart, scale, update, type Written } from './writes.ts';

type Props = { summary: ServiceSummary };

/** With nothing to tell, the dialog closes. */
function outcomeOf({ warnings, overtakenBy }: Written): VNode | undefined {
  if (overtakenBy) {
    return (
      <>
        <p class="notice bad" role="alert">
          <TriangleAlert />
          <span>
            Someone else changed this service meanwhile, so your change was not made. Check it, and try again.
          </span>
        </p>
        <Changes changes={overtakenBy} />
      </>
    );
  }
  if (warnings.length === 0) return undefined;
  return (
    <>
      <p>
        <CircleCheck /> The service was saved, with a warning.
      </p>
      {warnings.map((warning) => (
        <p key={warning} class="notice warning" role="alert">
          <TriangleAlert />
          <span>{warning}</span>
        </p>
      ))}
    </>
  );
}

const UPDATE = { needs: 'service.update', result: outcomeOf };

const Scale = ({ summary: { Name, Service } }: Props): VNode => (
  <Action
    {...UPDATE}
    label="Scale"
    title={`Scale ${Name}`}
    submit={(form) => scale(Service, Number(form.get('replicas')))}
  >
    <label>
      Replicas
      <input name="replicas" type="number" min={0} required defaultValue={Service.Spec.Mode?.Replicated?.Replicas} />
    </label>
  </Action>
);

const Restart = ({ summary: { Name, Service } }: Props): VNode => (
  <Action {...UPDATE} label="Restart" title={`Restart ${Name}?`} submit={() => restart(Service)}>
    <p>Every task is replaced, at the pace of the service's updates.</p>
  </Action>
);

const Run = ({ summary: { ID, Name } }: Props): VNode => (
  <Action
    needs="service.run"
    label="Run"
    title={`Run ${Name} now?`}
    submit={(form) => call('POST', withQuery(path`/starling/services/${ID}/runs`, { replace: form.has('replace') }))}
  >
    <label class="row">
      <input name="replace" type="checkbox" /> Replace a run that is under way
    </label>
  </Action>
);

/** Saving a job that has no schedule runs it. */
function RerunNote({ summary: { Service, Diagnosis } }: Props): VNode | null {
  return Service.JobStatus && !Diagnosis.Schedule ? <p>This runs the job again.</p> : null;
}

const ChangeImage = ({ summary }: Props): VNode => (
  <Action
    {...UPDATE}
    label="Change image"
    title={`Change the image of ${summary.Name}`}
    submit={(form) => changeImage(summary.Service, String(form.get('image')).trim())}
  >
    <label>
      Image
      <input name="image" required spellcheck={false} autocapitalize="off" defaultValue={summary.Image.split('@')[0]} />
    </label>
    <p class="muted">The tag is pinned to its present digest. The service keeps its login for the same registry.</p>
    <RerunNote summary={summary} />
  </Action>
);

const RollBack = ({ summary }: Props): VNode => {
  const { Name, Service } = summary;
  const changes = differences(Service.Spec, Service.PreviousSpec);
  return (
    <Action
      {...UPDATE}
      label="Roll back"
      title={`Roll ${Name} back?`}
      submit={() => update(Service, Service.Spec, 'previous')}
    >
      <p>The service returns to its previous spec{changes.length > 0 ? ':' : ', which is the same as this one.'}</p>
      <Changes changes={changes} />
      <RerunNote summary={summary} />
    </Action>
  );
};

const EditLabels = ({ summary }: Props): VNode => {
  const { Name, Service } = summary;
  return (
    <Action
      {...UPDATE}
      label="Edit labels"
      title={`Edit the labels of ${Name}`}
      submit={async (form) => update(Service, { ...Service.Spec, Labels: labelsIn(form) })}
    >
      <p>To remove a label, clear its key.</p>
      <LabelFields labels={Service.Spec.Labels ?? {}} />
      <RerunNote summary={summary} />
    </Action>
  );
};

function Remove({ summary: { ID, Name } }: Props): VNode {
  const { route } = useLocation();
  return (
    <Action
      needs="service.remove"
      label="Remove"
      title={`Remove service ${Name}?`}
      isDestructive
      submit={() => call('DELETE', path`/services/${ID}`).then(() => route('/ui/services'))}
    >
      <p>Its tasks stop, and its spec and logs are lost. This cannot be undone.</p>
    </Action>
  );
}

export function ServiceActions(props: Props): VNode {
  const { Mode, Image, Service } = props.summary;
  return (
    <>
      {Mode === 'replicated' && <Scale {...props} />}
      {Service.JobStatus ? <Run {...props} /> : <Restart {...props} />}
      {Image && <ChangeImage {...props} />}
      {Service.PreviousSpec && <RollBack {...props} />}
      <EditLabels {...props} />
      <Remove {...props} />
    </>
  );
}
