//! Dispatches cache misses. Each remote lookup, local or remote execution, and upload runs on a separate thread.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::Scope;
use std::time::Duration;

use crate::executor::{ExecutionRequest, ExecutionResult, Executor};
use crate::key::PreparedAction;
use crate::local::LocalExecutor;
use crate::outputs::ActionOutputs;
use crate::queue::{ActionQueue, ResourceReservation, SubtaskReservation};
use crate::remote::{RemoteClient, RemoteMode};
use crate::scheduler::{PendingAction, Scheduler, lookup_valid_result};
use crate::shared_inputs::SharedInputs;
use crate::subtask::{EXIT_POLL_INTERVAL, InFlightKeys, SlotAllocator, SlotGuard, SubtaskContext, SubtaskStore};
use crate::{
    ActionFailure, ActionId, ActionResult, ActionStatus, Cache, ExecutionOptions, FailureReason, ResourceLimits,
    history,
};

/// The maximum number of concurrent lookups, and separately of concurrent uploads.
const MAX_CONCURRENT_TRANSFERS: usize = 32;

/// The interval at which warnings are reported while no task finishes.
const WARNING_POLL_INTERVAL: Duration = Duration::from_millis(500);

type ExecutionOutcome = Result<(ActionStatus, ExecutionResult), ActionFailure>;

/// Where an action runs.
#[derive(Clone, Copy, PartialEq)]
enum ExecutionLocation {
    Local,
    Worker,
}

/// The completion of a task, or a request of a running action.
#[expect(clippy::large_enum_variant, reason = "each event is sent once, and most are executions")]
enum DispatchEvent<'a> {
    Lookup(ActionId, Option<ActionOutputs>),
    /// The duration is the start offset from the beginning of the run.
    Execution(ExecutionLocation, ResourceReservation<'a>, Duration, ExecutionOutcome),
    Upload,
    SubtaskSlotRequested(ActionId, mpsc::Sender<ReservationGuard<'a>>),
    SubtaskSlotReleased(SubtaskReservation),
    ActionResumed(ActionId),
}

/// Releases a subtask's reservation on drop, also if its action exits before receiving it.
struct ReservationGuard<'a>(SubtaskReservation, mpsc::Sender<DispatchEvent<'a>>);

impl Drop for ReservationGuard<'_> {
    fn drop(&mut self) {
        self.1.send(DispatchEvent::SubtaskSlotReleased(self.0)).ok();
    }
}

/// Requests slots of the local queue for the subtasks of the action `id`.
struct QueueSlotAllocator<'a> {
    id: ActionId,
    job_limit: usize,
    sender: mpsc::Sender<DispatchEvent<'a>>,
}

impl SlotAllocator for QueueSlotAllocator<'_> {
    fn get_job_limit(&self) -> usize {
        self.job_limit
    }

    fn acquire_slot(&self, has_exited: &AtomicBool) -> Option<SlotGuard<'_>> {
        let (sender, receiver) = mpsc::channel();
        self.sender.send(DispatchEvent::SubtaskSlotRequested(self.id, sender)).ok()?;
        loop {
            match receiver.recv_timeout(EXIT_POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) if !has_exited.load(Ordering::Relaxed) => {}
                result => return Some(Box::new(result.ok()?)),
            }
        }
    }

    fn resume_action(&self) {
        self.sender.send(DispatchEvent::ActionResumed(self.id)).ok();
    }
}

struct Dispatcher<'s, 'a> {
    scheduler: &'s mut Scheduler<'a>,
    remote: Option<&'s RemoteClient<'a>>,
    shared_inputs: Option<&'s SharedInputs<'a>>,
    /// The local queue, followed by the remote queue if remote execution is enabled.
    queues: Vec<(ExecutionLocation, ActionQueue<'a>)>,
    pending_lookups: VecDeque<ActionId>,
    /// The flag is true for a result that was executed in this run.
    pending_uploads: VecDeque<(PreparedAction<'a>, Arc<ActionOutputs>, bool)>,
    /// The reply channels of each action's waiting subtasks.
    slot_requests: HashMap<ActionId, VecDeque<mpsc::Sender<ReservationGuard<'a>>>>,
    in_flight_keys: Arc<InFlightKeys>,
    active_lookup_count: usize,
    active_execution_count: usize,
    active_upload_count: usize,
    sender: mpsc::Sender<DispatchEvent<'a>>,
}

/// Executes the cache misses of `scheduler`, and the actions that they unblock.
pub(crate) fn dispatch_actions<'a>(scheduler: &mut Scheduler<'a>, remote: Option<&RemoteClient<'a>>) {
    let actions = scheduler.graph.actions.iter().zip(&scheduler.results);
    let costs: Vec<_> = actions
        .map(|(action, result)| result.is_none().then(|| history::read_cost(scheduler.cache, action))?)
        .collect();
    let create_queue = |limits| ActionQueue::new(scheduler.graph, &scheduler.dependents, costs.clone(), limits);
    let mut queues = vec![(ExecutionLocation::Local, create_queue(scheduler.options.limits))];
    if let Some(remote) = remote.filter(|remote| remote.settings.mode == RemoteMode::Execute) {
        queues.push((
            ExecutionLocation::Worker,
            create_queue(ResourceLimits { max_jobs: remote.settings.max_jobs, max_memory_bytes: u64::MAX }),
        ));
    }
    let actions = scheduler.graph.actions.iter().zip(&scheduler.results);
    let pending_actions = actions.filter(|(_, result)| result.is_none()).map(|(action, _)| action);
    // A failed action's directory that is kept must not refer to files that the run removes.
    let shared_inputs = (!scheduler.options.keep_failed)
        .then(|| SharedInputs::new(scheduler.cache, pending_actions, scheduler.options.limits.max_jobs));
    let (sender, events) = mpsc::channel();
    let (pending_lookups, pending_uploads, active_lookup_count, active_execution_count, active_upload_count) =
        Default::default();
    let mut dispatcher = Dispatcher {
        scheduler,
        remote,
        shared_inputs: shared_inputs.as_ref(),
        queues,
        pending_lookups,
        pending_uploads,
        slot_requests: HashMap::new(),
        in_flight_keys: Arc::default(),
        active_lookup_count,
        active_execution_count,
        active_upload_count,
        sender,
    };
    std::thread::scope(|scope| {
        loop {
            dispatcher.route_pending_actions();
            if !dispatcher.is_stopping() {
                dispatcher.start_executions(scope);
                dispatcher.start_transfers(scope);
            }
            // Also while stopping, since running actions wait for their subtasks.
            if dispatcher.start_subtasks() && !dispatcher.is_stopping() {
                dispatcher.start_executions(scope);
            }
            if dispatcher.active_lookup_count + dispatcher.active_execution_count + dispatcher.active_upload_count == 0
            {
                break;
            }
            let event = events.recv_timeout(WARNING_POLL_INTERVAL);
            for warning in remote.map(RemoteClient::take_warnings).unwrap_or_default() {
                dispatcher.scheduler.progress.on_warning(&warning);
            }
            if let Ok(event) = event {
                dispatcher.handle_event(event);
                dispatcher.scheduler.resolve_unblocked_actions();
            }
        }
    });
}

impl<'s, 'a> Dispatcher<'s, 'a> {
    fn is_stopping(&self) -> bool {
        self.scheduler.is_canceled() || self.remote.is_some_and(|remote| remote.get_fatal_error().is_some())
    }

    /// Moves the scheduler's new cache misses and pending uploads to the dispatcher's queues.
    fn route_pending_actions(&mut self) {
        self.pending_uploads.extend(
            self.scheduler
                .pending_uploads
                .drain(..)
                .map(|(prepared_action, outputs)| (prepared_action, outputs, false)),
        );
        for id in std::mem::take(&mut self.scheduler.cache_misses) {
            // A local result that missed has outdated discovered inputs, which the server's result does not record.
            let is_outdated = || self.scheduler.cache.lookup_result(self.scheduler.pending_actions[&id].key).is_some();
            if self.remote.is_some() && self.scheduler.graph.actions[id.0].cacheable && !is_outdated() {
                self.pending_lookups.push_back(id);
            } else {
                self.enqueue_action(id);
            }
        }
    }

    /// Queues the action `id`. Pool slots are local resources, so an action with a pool executes locally.
    fn enqueue_action(&mut self, id: ActionId) {
        let action = &self.scheduler.graph.actions[id.0];
        let must_run_locally =
            action.pool.is_some() || self.remote.is_some_and(|remote| !(remote.settings.can_run_remotely)(action));
        let index = if must_run_locally { 0 } else { self.queues.len() - 1 };
        self.queues[index].1.push(id);
    }

    fn start_executions<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        's: 'scope,
    {
        let (cache, options, remote) = (self.scheduler.cache, self.scheduler.options, self.remote);
        let shared_inputs = self.shared_inputs;
        for (location, queue) in &mut self.queues {
            while let Some(reservation) = queue.reserve_next_action() {
                self.active_execution_count += 1;
                self.scheduler.progress.on_started(reservation.id);
                let (pending_action, start_offset) =
                    (self.scheduler.pending_actions[&reservation.id].clone(), self.scheduler.start_time.elapsed());
                let (location, sender) = (*location, self.sender.clone());
                let (in_flight_keys, start_time) = (self.in_flight_keys.clone(), self.scheduler.start_time);
                scope.spawn(move || {
                    let job_limit = options.limits.max_jobs;
                    let context = SubtaskContext {
                        slots: &QueueSlotAllocator { id: reservation.id, job_limit, sender: sender.clone() },
                        store: SubtaskStore { cache, remote, in_flight_keys: &in_flight_keys },
                        start_time,
                    };
                    let local_executor = LocalExecutor {
                        cache,
                        keep_failed: options.keep_failed,
                        subtask_context: Some(&context),
                        shared_inputs,
                    };
                    let executor: &dyn Executor = match remote {
                        Some(remote) if location == ExecutionLocation::Worker => remote,
                        _ => &local_executor,
                    };
                    let slot_names = reservation.slots.join(",");
                    let slot = Some(slot_names.as_str()).filter(|names| !names.is_empty());
                    let outcome = catch_panic(|| execute_and_cache(executor, cache, options, &pending_action, slot));
                    let create_panic_failure =
                        || Err(FailureReason::Other("internal error: the executor thread panicked".into()).into());
                    sender
                        .send(DispatchEvent::Execution(
                            location,
                            reservation,
                            start_offset,
                            outcome.unwrap_or_else(create_panic_failure),
                        ))
                        .ok();
                });
            }
        }
    }

    fn get_local_queue(&mut self) -> &mut ActionQueue<'a> {
        &mut self.queues[0].1
    }

    /// Grants the free slots to waiting subtasks. Returns whether it granted any.
    fn start_subtasks(&mut self) -> bool {
        let mut has_granted = false;
        while let Some(reservation) = self.get_local_queue().reserve_next_subtask() {
            let guard = ReservationGuard(reservation, self.sender.clone());
            if let Some(sender) = self.slot_requests.get_mut(&reservation.id).and_then(VecDeque::pop_front) {
                sender.send(guard).ok();
            }
            has_granted = true;
        }
        has_granted
    }

    fn start_transfers<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        's: 'scope,
    {
        let (Some(remote), cache) = (self.remote, self.scheduler.cache) else { return };
        while self.active_lookup_count < MAX_CONCURRENT_TRANSFERS
            && let Some(id) = self.pending_lookups.pop_front()
        {
            self.active_lookup_count += 1;
            let (pending_action, sender) = (self.scheduler.pending_actions[&id].clone(), self.sender.clone());
            let fetch_result = move || {
                remote
                    .fetch_result(&pending_action.prepared_action)
                    .filter(|outputs| cache.insert_result(pending_action.key, outputs).is_ok())
            };
            scope.spawn(move || sender.send(DispatchEvent::Lookup(id, catch_panic(fetch_result).flatten())).ok());
        }
        while self.active_upload_count < MAX_CONCURRENT_TRANSFERS
            && let Some((prepared_action, outputs, is_newly_executed)) = self.pending_uploads.pop_front()
        {
            self.active_upload_count += 1;
            let sender = self.sender.clone();
            scope.spawn(move || {
                catch_panic(|| remote.upload_result(&prepared_action, &outputs, is_newly_executed));
                sender.send(DispatchEvent::Upload).ok();
            });
        }
    }

    fn handle_event(&mut self, event: DispatchEvent<'a>) {
        match event {
            DispatchEvent::Lookup(id, outputs) => {
                self.active_lookup_count -= 1;
                let Some(outputs) = outputs.map(Arc::new) else { return self.enqueue_action(id) };
                let (status, outputs) = (ActionStatus::Cached, Some(outputs));
                self.scheduler.record_finished(
                    id,
                    ActionResult { status, is_remote_cache_hit: true, outputs, ..Default::default() },
                );
            }
            DispatchEvent::Execution(location, reservation, start_offset, outcome) => {
                self.active_execution_count -= 1;
                self.slot_requests.remove(&reservation.id);
                self.finish_execution(location, &reservation, start_offset, outcome);
            }
            DispatchEvent::Upload => self.active_upload_count -= 1,
            DispatchEvent::SubtaskSlotRequested(id, sender) => {
                self.slot_requests.entry(id).or_default().push_back(sender);
                self.get_local_queue().push_subtask(id);
            }
            DispatchEvent::SubtaskSlotReleased(reservation) => self.get_local_queue().release_subtask(reservation),
            DispatchEvent::ActionResumed(id) => self.get_local_queue().resume_action(id),
        }
    }

    fn finish_execution(
        &mut self,
        location: ExecutionLocation,
        reservation: &ResourceReservation<'a>,
        start_offset: Duration,
        outcome: ExecutionOutcome,
    ) {
        let (is_stopping, pending_action) =
            (self.is_stopping(), self.scheduler.pending_actions[&reservation.id].clone());
        let queue = &mut self.queues[usize::from(location == ExecutionLocation::Worker)].1;
        queue.release_reservation(
            reservation,
            outcome.as_ref().map_or(0, |(_, execution_result)| execution_result.outputs.peak_memory_bytes),
        );
        let duration = self.scheduler.start_time.elapsed() - start_offset;
        let mut result = ActionResult {
            start_offset,
            duration,
            explanation: pending_action.explanation.clone(),
            ..Default::default()
        };
        match outcome {
            Ok((status, ExecutionResult { outputs, worker, subtasks })) => {
                if status == ActionStatus::Cached {
                    result.duration = Duration::ZERO;
                } else if location == ExecutionLocation::Worker {
                    // Exclude the time spent in the server's queue.
                    result.duration = outputs.duration.min(duration);
                    result.start_offset += duration - result.duration;
                }
                let outputs = Arc::new(outputs);
                let is_upload_enabled = self.remote.is_some_and(|remote| remote.settings.mode == RemoteMode::Upload);
                if is_upload_enabled && pending_action.prepared_action.action.cacheable && outputs.is_shareable() {
                    self.pending_uploads.push_back((pending_action.prepared_action.clone(), outputs.clone(), true));
                }
                result = ActionResult { status, worker, subtasks: subtasks.results, outputs: Some(outputs), ..result };
            }
            Err(_) if is_stopping => {}
            Err(failure) => {
                if location == ExecutionLocation::Local
                    && failure.reason == FailureReason::Killed
                    && let Some(job_limit) = queue.requeue_killed_action(reservation)
                {
                    return self.scheduler.progress.on_retry(reservation.id, job_limit);
                }
                result.status = ActionStatus::Failed(failure);
            }
        }
        self.scheduler.record_finished(reservation.id, result);
    }
}

/// Returns `None` if `task` panics. Its thread must still send an event, or the dispatcher would wait forever.
fn catch_panic<T>(task: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(task)).ok()
}

fn execute_and_cache(
    executor: &dyn Executor,
    cache: &Cache,
    options: &ExecutionOptions,
    pending_action: &PendingAction,
    slot: Option<&str>,
) -> ExecutionOutcome {
    let PendingAction { prepared_action, key, .. } = pending_action;
    // A concurrent build may have cached the result while the action was queued.
    if let Some(outputs) = lookup_valid_result(cache, prepared_action, *key) {
        return Ok((ActionStatus::Cached, ExecutionResult { outputs, worker: None, subtasks: Default::default() }));
    }
    let timeout = options.timeout.unwrap_or(prepared_action.action.timeout);
    let execution_result =
        executor.execute(&ExecutionRequest { prepared_action, slot, timeout, cancel_flag: &options.cancel_flag })?;
    if prepared_action.action.cacheable && execution_result.outputs.cacheable {
        cache.insert_result(*key, &execution_result.outputs).map_err(FailureReason::from)?;
    }
    let ExecutionResult { outputs, subtasks, .. } = &execution_result;
    history::record_execution(cache, prepared_action, *key, outputs, subtasks.total_duration).ok();
    Ok((ActionStatus::Executed, execution_result))
}
