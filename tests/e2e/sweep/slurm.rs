//! Trials on a real Slurm of one node, which the test starts on loopback.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{metric, wait_until};
use crate::programs::python;
use crate::run::{ROOT, Run, sample};
use crate::scene::Scene;

const LAUNCHER: &str = "--launcher=srun --ntasks=1";

struct Cluster {
    home: Scene,
    daemons: Vec<Child>,
}

impl Cluster {
    /// With one CPU, so that a second job waits in its queue.
    fn start() -> Self {
        Self::with_cpus(1)
    }

    fn with_cpus(cpus: usize) -> Self {
        let mut cluster = Self { home: Scene::new(), daemons: Vec::new() };
        let path = |name: &str| cluster.home.path(name).display().to_string();
        let printed = |words: &[&str]| {
            Run::of(Command::new(words[0]).args(&words[1..])).stdout.trim().to_owned()
        };
        let (host, user, home) = (printed(&["uname", "-n"]), printed(&["id", "-un"]), path(""));
        let host = host.split('.').next().unwrap();
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller, node] = free.map(|it| it.local_addr().unwrap().port());
        let settings = format!(
            "ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={controller} \
             SlurmdPort={node} CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmUser={user} \
             SlurmdUser={user} AuthInfo=socket={home}munge StateSaveLocation={home}state \
             SlurmdSpoolDir={home}spool SlurmctldPidFile={home}controller.pid \
             SlurmdPidFile={home}node.pid ProctrackType=proctrack/linuxproc TaskPlugin=task/none \
             MpiDefault=none SelectType=select/cons_tres SlurmdParameters=config_overrides \
             SelectTypeParameters=CR_CPU \
             SchedulerParameters=sched_min_interval=0,sched_interval=1"
        );
        let nodes = format!(
            "NodeName=one NodeAddr=127.0.0.1 CPUs={cpus}\nPartitionName=all Nodes=one Default=YES"
        );
        cluster.home.write("slurm.conf", format!("{}\n{nodes}\n", settings.replace(' ', "\n")));
        cluster.home.write("key", blake3::hash(home.as_bytes()).as_bytes());
        std::fs::set_permissions(path("key"), PermissionsExt::from_mode(0o600)).unwrap();

        let files = [
            ("socket", "munge"),
            ("key-file", "key"),
            ("pid-file", "munge.pid"),
            ("seed-file", "seed"),
        ];
        let files = files.map(|(option, name)| format!("--{option}={}", path(name)));
        cluster.launch(
            "munged",
            &[&["--foreground", "--force"], &files.each_ref().map(|it| &**it)[..]].concat(),
        );
        wait_until("munged listens", || cluster.home.path("munge").exists());
        cluster.launch("slurmctld", &["-D"]);
        cluster.launch("slurmd", &["-D", "-N", "one"]);
        wait_until("the node is idle", || cluster.ask(&["sinfo", "-ho", "%t"]) == "idle");
        cluster
    }

    fn launch(&mut self, daemon: &str, arguments: &[&str]) {
        let mut command = Command::new(daemon);
        command
            .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()))
            .args(arguments);
        let started = self.joined(&mut command).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        self.daemons.push(started.unwrap_or_else(|_| panic!("no {daemon}; run `make slurmctld`")));
    }

    fn joined<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("SLURM_CONF", self.home.path("slurm.conf"))
    }

    fn ask(&self, words: &[&str]) -> String {
        Run::of(self.joined(Command::new(words[0]).args(&words[1..]))).stdout.trim().to_owned()
    }

    fn jobs(&self, states: &str) -> usize {
        self.ask(&["squeue", "-ho", "%i", "-t", states]).lines().count()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ = kill(Pid::from_raw(daemon.id().cast_signed()), Signal::SIGTERM);
            let _ = daemon.wait();
        }
    }
}

#[test]
fn sweep_check_and_flags_run_each_trial_as_a_job() {
    let cluster = Cluster::start();
    let scene = Scene::training(r#"echo $SLURM_JOB_ID > "$2/m""#);
    let run = Run::of(cluster.joined(&mut scene.sweeping(&["--seeds=1..3", "--jobs=2", LAUNCHER])));
    assert_eq!((run.code, &metric(&run.json(), "score")["mean"]), (0, &2.0.into()), "{run:#?}");

    // Slurm's own processes must not count as wrappers that may draw unseen.
    let words = [&python(), "-c", "print('steady')", "{seed}"];
    let run = Run::of(cluster.joined(&mut scene.checking(&["--stdout", LAUNCHER], &words)));
    run.assert_answer("deterministic", &[]);
    let model = format!("{ROOT}/{}", sample("overwritten"));
    let run = Run::of(cluster.joined(&mut scene.checking(&[&model, LAUNCHER], &[""; 0])));
    run.assert_answer("seed-ignored", &[("overwritten", "manual_seed(42)")]);

    let words = ["sh", "-c", "[ $OMP_NUM_THREADS = 1 ] && echo steady || echo $SLURM_JOB_ID"];
    let options = ["flags", "--json", "--repeats=2", "--stdout", LAUNCHER];
    let flags = Run::of(cluster.joined(&mut scene.probing(&options, &words))).json();
    assert_eq!(flags["needed"][0], "single-thread");
    let trials = 3 + 3 + 4 + flags["runs"].as_u64().unwrap() as usize;
    wait_until("every job is complete", || cluster.jobs("completed") == trials);
}

#[test]
fn ctrl_c_cancels_the_job_that_runs_and_the_one_that_waits() {
    let cluster = Cluster::start();
    let scene = Scene::training("touch started; exec env -i sleep 600");
    let mut sweep = scene.sweeping(&["--seeds=1..4", "--jobs=2", LAUNCHER]);
    let mut child = cluster.joined(&mut sweep).stderr(Stdio::null()).spawn().unwrap();
    wait_until("one runs and one waits", || {
        scene.path("started").exists() && cluster.jobs("pending") == 1
    });
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    wait_until("the queue is empty", || cluster.jobs("pending,running,completing") == 0);
    assert_eq!((cluster.jobs("all"), cluster.jobs("completed")), (2, 0));
}

#[test]
fn the_renders_of_a_check_run_as_jobs_at_once() {
    let (cluster, scene) = (Cluster::with_cpus(3), Scene::slow());
    let mut check = scene.on_command(&["check", "--jobs=3", LAUNCHER], "sound");
    let run = scene.run_at_once(3, cluster.joined(&mut check));
    assert_eq!((run.code, scene.renders(), cluster.jobs("all")), (0, 3, 3), "{run:#?}");
}

#[test]
fn a_job_that_is_cancelled_is_no_refusal_of_its_seed_and_costs_only_its_render() {
    let (cluster, scene) = (Cluster::start(), Scene::slow());
    let check = || scene.on_command(&["check", "--jobs=3", LAUNCHER], "sound");
    let child = scene.hanging_in(2, cluster.joined(&mut check()));
    cluster.ask(&["scancel", "--state=running", "--partition=all"]);
    Run::from(child.wait_with_output().unwrap()).assert_error(3, &["the launcher's job was lost"]);
    let run = Run::of(cluster.joined(&mut check()));
    assert_eq!((run.code, &run.json()["seeds"][0], scene.renders()), (0, &0.into(), 4), "{run:#?}");
}

#[test]
fn a_launcher_that_is_missing_or_refuses_is_named() {
    let check = |launcher| Run::check(&[&sample("global-seed"), "--launcher", launcher]);
    check("no-such-srun -x").assert_error(2, &["cannot run no-such-srun", "--launcher"]);
    check("sh -c 'echo no such partition; exit 1'")
        .assert_error(2, &["launcher never started", "no such partition"]);
}
