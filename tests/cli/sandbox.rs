//! `sower sandbox`, as a new user meets it.

use std::{path::Path, process::Command};

use sower::sandbox::{Process, Signal};

use crate::rig::{Rig, SOWER, eventually, failed, mentions, run, succeeded};

async fn start(rig: &Rig, arguments: &[&str]) -> (Process, String) {
    let mut command = Command::new(SOWER);
    command.arg("sandbox").args(arguments);
    let sandbox = Process::spawn(command, &rig.folder.join("sandbox.log")).unwrap();
    let welcome = eventually(async || {
        sandbox.check().unwrap();
        Some(sandbox.output()).filter(|output| output.contains("Ctrl-C")).ok_or("starting")
    })
    .await;
    (sandbox, welcome)
}

/// Runs the commands that `welcome` suggests, and gives what they print, on one line.
async fn follow(rig: &Rig, welcome: &str) -> String {
    let commands = welcome.lines().filter(|line| {
        ["  export ", "  kubectl ", "  sower ", "  sed ", "  git "]
            .iter()
            .any(|command| line.starts_with(command))
    });
    let script = commands.collect::<Vec<_>>().join("\n");
    let mut shell = tokio::process::Command::new("sh");
    let printed = succeeded(run(shell.args(["-ec", &script]).env("HOME", &rig.folder), "").await);
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The ID and parent of every process that has not ended.
fn processes() -> Vec<(u32, u32)> {
    let listing = succeeded(Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().unwrap());
    let living = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|fields| !fields[2].starts_with('Z'));
    living.map(|fields| (fields[0].parse().unwrap(), fields[1].parse().unwrap())).collect()
}

/// Sends `signal` to the sandbox alone, and waits for all of its descendants to end.
async fn end(sandbox: &Process, signal: Signal, servers: usize) {
    let (all, mut children, mut next) = (processes(), vec![sandbox.id()], 0);
    while let Some(&parent) = children.get(next) {
        children.extend(all.iter().filter(|process| process.1 == parent).map(|process| process.0));
        next += 1;
    }
    assert!(children.len() > servers, "{children:?}");
    sandbox.signal(signal).unwrap();
    eventually(async || {
        processes().into_iter().find(|process| children.contains(&process.0)).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn the_example_fleet_is_ready_its_suggestions_work_and_ctrl_c_leaves_no_process() {
    let rig = Rig::idle().await;
    let folder = rig.folder.join("it's a sandbox");
    let (sandbox, welcome) = start(&rig, &["--dir", folder.to_str().unwrap()]).await;
    mentions(&welcome, &["hub     127.0.0.1:", "seed-3  127.0.0.1:", "# 3.", "no pods run"]);

    mentions(
        &follow(&rig, &welcome).await,
        &[
            "baseline Ready 3/3",
            "deployment.apps/hello condition met",
            "seed-3-node-agent-",
            "hello in hello on seed-1: Stalled (ReleaseRejected)",
            "Ingress default/shop requires IngressClass/example",
            "Ingress Seeds 1 ",
        ],
    );

    end(&sandbox, Signal::INT, 12).await;
    assert!(eventually(async || sandbox.ended().ok_or("running")).await.success());
    assert!(folder.join("sower.log").exists());
}

#[tokio::test]
async fn a_sandbox_shows_its_three_replicas_on_its_dashboard_and_killed_leaves_no_process_and_no_folder() {
    let rig = Rig::idle().await;
    let (sandbox, welcome) = start(&rig, &["--seeds=0", "--empty", "--replicas=3"]).await;
    mentions(&welcome, &["sower-3 is process"]);
    let dashboard = welcome.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    eventually(async || {
        let actors =
            client.get(dashboard.replace("/?", "/api/actors?")).send().await.unwrap().text().await.unwrap();
        (actors.matches(r#""shards":"#).count() == 3).then_some(()).ok_or(actors)
    })
    .await;
    let kubeconfig = welcome.split_whitespace().find_map(|word| word.strip_prefix("KUBECONFIG=")).unwrap();
    let folder = Path::new(kubeconfig).parent().unwrap();
    assert!(folder.exists());
    end(&sandbox, Signal::KILL, 3).await;
    assert!(!folder.exists());
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn with_nodes_an_agent_delivers_the_example_is_upgraded_and_repairs_and_a_kill_leaves_no_pod() {
    let rig = Rig::idle().await;
    let (sandbox, welcome) = start(&rig, &["--nodes", "--seeds=1", "--agents=1"]).await;
    let page = welcome.lines().find_map(|line| line.strip_prefix("The page of seed-1 is at ")).unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let read = async || client.get(page).send().await?.text().await;
    assert_eq!(eventually(&read).await, "Hello from seed-1");

    let printed = follow(&rig, &(welcome.clone() + "\n  kubectl -n sower-system get deployment sower")).await;
    mentions(&printed, &["seed-1-node-agent-", "container web exited with code 3", "sower 3/3"]);
    assert_eq!(read().await.unwrap(), "Hello from seed-1");
    assert!(!std::path::Path::new(".kube").exists(), "helm has left its cache in the current folder");
    the_hub_upgrades_the_agent(&rig, &welcome).await;
    the_agent_repairs_without_the_hub(&rig, &welcome).await;
    end(&sandbox, Signal::KILL, 40).await;
}

/// Runs `script` in the shell that `welcome` describes. `on_seed` is kubectl for the namespace of the first seed's agent.
async fn shell(rig: &Rig, welcome: &str, script: &str) -> std::process::Output {
    let export = welcome.lines().find(|line| line.starts_with("  export ")).unwrap();
    let script =
        format!("{export}\non_seed() {{ kubectl --context seed-1 -n sower-system-agent \"$@\"; }}\n{script}");
    run(tokio::process::Command::new("sh").args(["-ec", &script]).env("HOME", &rig.folder), "").await
}

async fn the_hub_upgrades_the_agent(rig: &Rig, welcome: &str) {
    let running = async || {
        succeeded(shell(rig, welcome, "on_seed get pods -l app.kubernetes.io/name=sower-agent --field-selector status.phase=Running -o name").await)
    };
    let upgrade = |tag: &str| {
        format!(
            "sower package --agent sandbox.invalid/sower:{tag} | sed 's/periodSeconds: 2/periodSeconds: 1/' | kubectl apply -f -"
        )
    };
    let says = async |words: &str| {
        eventually(async || {
            let said = succeeded(shell(rig, welcome, "kubectl get installations -o wide").await);
            said.lines()
                .any(|line| line.starts_with("seed-1-sower-agent") && line.contains(words))
                .then_some(())
                .ok_or(said)
        })
        .await;
    };
    let first = running().await;
    succeeded(shell(rig, welcome, &upgrade(env!("CARGO_PKG_VERSION"))).await);
    says(" True ").await;
    let second = eventually(async || {
        Some(running().await).filter(|now| !now.contains(&first)).ok_or("the first pod runs")
    })
    .await;

    succeeded(shell(rig, welcome, &upgrade("missing")).await);
    says("sandbox.invalid/sower:missing").await;
    assert_eq!(running().await, second);
    succeeded(shell(rig, welcome, "sower rollout undo sower-agent").await);
    says(" True ").await;
    assert_eq!(running().await, second);

    let remove =
        "kubectl delete configuration sower-agent && kubectl delete package sower-agent --timeout=2m";
    succeeded(shell(rig, welcome, remove).await);
    assert_eq!(running().await, second);
}

async fn the_agent_repairs_without_the_hub(rig: &Rig, welcome: &str) {
    let probe = r#"for name in hub seed-1; do
        port=$(kubectl --context $name -n default get endpointslice kubernetes -o 'jsonpath={.ports[0].port}')
        tries="$tries nc -w 2 $name.localhost $port </dev/null && echo $name is open || echo $name is closed;"
        done
        kubectl -n default run probe --image=busybox:stable --restart=Never --command -- sh -c "$tries"
        kubectl -n default wait --for=jsonpath={.status.phase}=Succeeded pod/probe --timeout=2m
        kubectl -n default logs probe"#;
    mentions(&succeeded(shell(rig, welcome, probe).await), &["hub is open", "seed-1 is closed"]);

    let stop = "kubectl -n sower-system scale deployment sower --replicas=0
    kubectl -n sower-system wait --for=delete pod -l app.kubernetes.io/name=sower --timeout=2m
    on_seed -n hello delete service hello
    on_seed -n hello wait --for=create service hello --timeout=2m";
    mentions(&succeeded(shell(rig, welcome, stop).await), &["service/hello condition met"]);
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn without_user_namespaces_it_says_what_to_do() {
    // The limit is that of a namespace of the test's own.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" sandbox --nodes"#;
    let mut unshare = tokio::process::Command::new("unshare");
    let output = run(unshare.args(["--user", "--map-root-user", "sh", "-c", script, SOWER]), "").await;
    mentions(
        &failed(output, 1),
        &["nodes need user namespaces", "user.max_user_namespaces", "leave out --nodes"],
    );
}
