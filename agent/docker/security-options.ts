import type { ContainerSpec } from '../../core/engine/container-spec.ts';
import { TaskFailure } from '../contracts/task.ts';

type Privileges = NonNullable<ContainerSpec['Privileges']>;

/** A spec's privileges as the engine's `SecurityOpt`. */
export function securityOptions(privileges: Privileges = {}): string[] {
  return [
    ...credentialSpec(privileges.CredentialSpec),
    ...selinux(privileges.SELinuxContext),
    ...seccomp(privileges.Seccomp),
    ...appArmor(privileges.AppArmor),
    ...(privileges.NoNewPrivileges ? ['no-new-privileges=true'] : []),
  ];
}

function credentialSpec({ Config, File, Registry }: Privileges['CredentialSpec'] = {}): string[] {
  if (Config || File || Registry) throw new TaskFailure('a credential spec needs a Windows node');
  return [];
}

function selinux({ Disable, User, Role, Type, Level }: Privileges['SELinuxContext'] = {}): string[] {
  if (Disable) return ['label=disable'];
  return Object.entries({ user: User, role: Role, type: Type, level: Level })
    .filter(([, value]) => value)
    .map(([part, value]) => `label=${part}:${value}`);
}

function seccomp({ Mode, Profile }: Privileges['Seccomp'] = {}): string[] {
  if (!Mode || Mode === 'default') return [];
  if (Mode === 'unconfined') return ['seccomp=unconfined'];
  if (Mode !== 'custom') throw new TaskFailure(`unknown seccomp mode: ${Mode}`);
  if (!Profile) throw new TaskFailure('the custom seccomp mode needs a profile');
  return [`seccomp=${new TextDecoder().decode(Buffer.from(Profile, 'base64'))}`];
}

function appArmor({ Mode }: Privileges['AppArmor'] = {}): string[] {
  if (!Mode || Mode === 'default') return [];
  if (Mode !== 'disabled') throw new TaskFailure(`unknown AppArmor mode: ${Mode}`);
  return ['apparmor=unconfined'];
}
